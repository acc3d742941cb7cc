// Lowers calls, If, Case and While to the nodes that TensorFlow 1 builds for branches and loops.

#include <algorithm>

#include "graph/import/draft.h"

namespace flowstone::importing {
namespace {

bool is_op(std::string_view type, std::string_view name) {
  return type == name || (type.starts_with("Stateless") && type.substr(9) == name);
}

class CallLowering {
 public:
  CallLowering(Drafts& drafts, int call, const std::vector<Callee>& callees)
      : drafts_(drafts), id_(call), call_(drafts[call]), callees_(callees) {}

  void run(bool is_among_switches) {
    const bool selects = is_op(call_.type, "If") || is_op(call_.type, "Case");
    const bool loops = is_op(call_.type, "While");
    require(!callees_.empty() && (!selects || !call_.inputs.empty()) &&
                (!loops || !call_.inputs.empty()),
            "{} node '{}' lacks inputs or functions", call_.type, call_.name);
    const Links arguments(call_.inputs.begin() + (selects ? 1 : 0), call_.inputs.end());
    const std::vector<DType>& results = callees_.back().results;
    for (const Callee& callee : callees_) {
      require(callee.arguments.size() == arguments.size(),
              "node '{}' passes {} inputs to a function of {}", call_.name, arguments.size(),
              callee.arguments.size());
      require(loops ? callee.arguments == results : callee.results == results,
              "the functions of node '{}' disagree in their types", call_.name);
    }
    start_ = call_.controls;
    for (std::size_t i = 0; is_among_switches && i < call_.inputs.size(); ++i) {
      start_.push_back(add("input", "Identity", {call_.inputs[i]}).draft);
    }
    if (start_.size() > 1) start_ = {add("start", "NoOp", {}, start_).draft};

    if (loops) {
      finish(lower_loop(arguments));
    } else if (selects) {
      finish(lower_branches(arguments));
    } else {
      finish(callees_[0].inline_at(call_.name, arguments, start_));
    }
  }

 private:
  struct Side {
    Link predicate;
    int index;
  };

  Link add(std::string_view name, std::string type, Links inputs, Controls controls = {},
           Attrs attrs = {}) {
    return drafts_.add(id_, name, std::move(type), std::move(inputs), std::move(controls),
                       std::move(attrs));
  }

  Link as_bool(Link value, DType dtype) {
    return dtype == DType::kBool ? value : add("ToBool", "ToBool", {value}, {}, {{"T", dtype}});
  }

  std::vector<Side> sides() {
    if (is_op(call_.type, "If")) {
      const Attr* type = find_attr(call_.attrs, "Tcond");
      const DType dtype = type == nullptr ? DType::kBool : type->as_dtype();
      const Link predicate =
          as_bool(add("pred", "Identity", {call_.inputs[0]}, start_, {{"T", dtype}}), dtype);
      return {{predicate, 1}, {predicate, 0}};
    }
    const Link index = add("index", "Identity", {call_.inputs[0]}, start_, {{"T", DType::kInt32}});
    const auto compare = [&](const char* type, int32_t number) {
      return add(type, type,
                 {index, drafts_.add_constant(id_, Tensor::scalar(number), {index.draft})});
    };
    std::vector<Side> found;
    const int last = static_cast<int>(callees_.size()) - 1;
    found.reserve(callees_.size());
    for (int i = 0; i < last; ++i) found.push_back({compare("Equal", i), 1});
    // An index out of range takes the last branch.
    found.push_back(
        {add("is_last", "LogicalOr", {compare("Less", 0), compare("GreaterEqual", last)}), 1});
    return found;
  }

  Inlined lower_branches(const Links& arguments) {
    std::vector<Links> alternatives(callees_[0].results.size());
    Links ends;
    const std::vector<Side> all_sides = sides();
    for (std::size_t k = 0; k < callees_.size(); ++k) {
      const Side side = all_sides[k];
      const auto bring_in = [&](Link value, DType dtype) {
        return Link{add("Switch", "Switch", {value, side.predicate}, {}, {{"T", dtype}}).draft,
                    side.index};
      };
      const Link pivot = add("pivot", "Identity", {bring_in(side.predicate, DType::kBool)});
      Links inside;
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        inside.push_back(bring_in(arguments[i], callees_[k].arguments[i]));
      }
      const Inlined branch =
          callees_[k].inline_at(text("{}/branch_{}", call_.name, k), inside, {pivot.draft});
      for (std::size_t i = 0; i < alternatives.size(); ++i) {
        alternatives[i].push_back(branch.results[i]);
      }
      ends.push_back(add("end", "Identity", {pivot}, branch.targets));
    }
    Inlined merged{.targets = {add("done", "Merge", ends).draft}};
    for (const Links& values : alternatives)
      merged.results.push_back(add("Merge", "Merge", values));
    return merged;
  }

  Inlined lower_loop(const Links& arguments) {
    const Callee& condition = callees_[0];
    const Callee& body = callees_[1];
    require(condition.results.size() == 1, "the condition of '{}' must have one result",
            call_.name);
    // What the body only hands on, variables' handles above all, is not made a loop variable.
    std::vector<bool> is_constant = body.returns_argument;
    if (std::count(is_constant.begin(), is_constant.end(), false) == 0) is_constant[0] = false;
    const Attr* shapes = find_attr(call_.attrs, "output_shapes");

    Links heads;
    Controls first_head;
    for (int i = 0; i < std::ssize(arguments); ++i) {
      Link head = add("Enter", "Enter", {arguments[i]}, start_,
                      {{"T", body.arguments[i]},
                       {"frame_name", text("{}/while_context_{}", call_.name, id_)},
                       {"is_constant", static_cast<bool>(is_constant[i])}});
      if (!is_constant[i]) {
        if (shapes != nullptr && i < shapes->size()) {
          drafts_[head.draft].shapes = {shapes->as_shape(i)};
        }
        head = add("Merge", "Merge", {head});
        if (first_head.empty()) first_head = {head.draft};
      }
      heads.push_back(head);
    }
    const Inlined test = condition.inline_at(call_.name + "/cond", heads, first_head);
    const Link goes_on =
        add("LoopCond", "LoopCond", {as_bool(test.results[0], condition.results[0])}, test.targets);

    Links inside = heads;
    Inlined after{.results = arguments};
    Controls pivot;
    for (std::size_t i = 0; i < heads.size(); ++i) {
      if (is_constant[i]) continue;
      const int gate = add("Switch", "Switch", {heads[i], goes_on}).draft;
      inside[i] = add("Identity", "Identity", {{gate, 1}});
      after.results[i] = add("Exit", "Exit", {{gate, 0}});
      if (!pivot.empty()) continue;
      pivot = {inside[i].draft};
      after.targets = {after.results[i].draft};
    }
    const Inlined step = body.inline_at(call_.name + "/body", inside, pivot);
    for (std::size_t i = 0; i < heads.size(); ++i) {
      if (is_constant[i]) continue;
      const Link next = add("NextIteration", "NextIteration", {step.results[i]}, step.targets);
      drafts_[heads[i].draft].inputs.push_back(next);
    }
    return after;
  }

  // Plans cannot see through an IdentityN, so only what a user might feed is taken from it.
  void finish(const Inlined& inlined) {
    const Callee& callee = callees_.back();
    Controls done = inlined.targets;
    done.insert(done.end(), start_.begin(), start_.end());
    if (done.size() > 1) done = {add("finished", "NoOp", {}, done).draft};
    const bool has_gradient = callees_.size() == 1 && !callee.gradient.empty();
    std::vector<Attr> dtypes;
    for (std::size_t i = 0; i < inlined.results.size(); ++i) {
      dtypes.emplace_back(callee.results[i]);
      const bool bypasses =
          callee.results[i] == DType::kResource || (!call_.is_in_file && !has_gradient);
      call_.forwarded.push_back(bypasses ? add("output", "Identity", {inlined.results[i]}, done)
                                         : Link());
    }
    call_.type = dtypes.empty() ? "NoOp" : "IdentityN";
    call_.inputs = inlined.results;
    call_.controls = done;
    call_.attrs.clear();
    if (!dtypes.empty()) call_.set_attr("T", Attr::list(Attr::Kind::kType, dtypes));
    // Differentiating the body would ignore the file's own gradient; this makes it an error.
    if (has_gradient) call_.set_attr("_gradient_op_type", callee.gradient);
  }

  Drafts& drafts_;
  int id_;
  Draft& call_;
  const std::vector<Callee>& callees_;
  Controls start_;
};

}  // namespace

std::vector<std::string> callee_attrs(std::string_view type) {
  if (type == "PartitionedCall" || type == "StatefulPartitionedCall") return {"f"};
  if (is_op(type, "If")) return {"then_branch", "else_branch"};
  if (is_op(type, "Case")) return {"branches"};
  if (is_op(type, "While")) return {"cond", "body"};
  return {};
}

bool is_call_op(std::string_view type) { return !callee_attrs(type).empty(); }

void lower_call(Drafts& drafts, int call, const std::vector<Callee>& callees,
                bool is_among_switches) {
  CallLowering(drafts, call, callees).run(is_among_switches);
}

}  // namespace flowstone::importing
