// Reads the messages of a GraphDef, and of the functions that it calls, into drafts.

#include "graph/graph_def_import.h"

#include <algorithm>
#include <set>

#include "core/contains.h"
#include "core/out_of_memory.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "graph/import/draft.h"
#include "graph/import/expansion_limits.h"
#include "graph/import/function_defs.h"
#include "graph/opaque.h"

namespace flowstone {
namespace {

using namespace importing;
constexpr std::size_t kDeepestCalls = 64;
constexpr int64_t kMostInlinedNodes = 500'000;

// The nodes of the top level, or of one call, by the names that they use for each other.
struct Scope {
  Drafts& drafts;
  std::string prefix;
  std::string device;
  Bindings bindings;
  Controls start;
  const FunctionDef* function = nullptr;
  std::unordered_map<std::string, int> ids;
};

class Reader {
 public:
  explicit Reader(const proto::GraphDef& file)
      : file_(file), producer_(std::max(file.versions().producer(), file.version())) {
    for (const FunctionDef& function : file.library().function()) {
      library_[function.signature().name()] = &function;
    }
  }

  Drafts read() {
    Drafts drafts;
    Scope scope{drafts};
    read_nodes(file_.node(), scope);
    lower_calls(file_.node(), scope);
    return drafts;
  }

  // A function finds a reference variable by the name of its node, which an import may change.
  void follow_renamed_variables(const Drafts& drafts) const {
    const auto shared_name = [](const Node* node) -> const std::string* {
      const bool is_variable =
          node != nullptr && (node->type() == "VariableV2" || node->type() == "Variable");
      return is_variable ? &node->attr("shared_name").as_string() : nullptr;
    };
    std::unordered_map<std::string, std::string> new_names;
    for (const Draft& draft : drafts) {
      const std::string* name = shared_name(draft.node);
      if (name != nullptr && name->empty()) new_names[draft.name] = draft.node->name;
    }
    for (const auto& entry : functions_) {
      Graph& body = *entry.second->body;
      for (int id = 0; id < body.size(); ++id) {
        const std::string* name = shared_name(&body.node(id));
        if (name == nullptr || !new_names.contains(*name)) continue;
        // No session has seen the body yet.
        for (NamedAttr& attr : body.node(id).attrs) {
          if (attr.name == "shared_name") attr.value = Attr(new_names.at(*name));
        }
      }
    }
  }

 private:
  // Marks a function as being read, for as long as it is.
  class Call {
   public:
    Call(Reader& reader, const FunctionDef& function) : calls_(reader.calls_) {
      reader.inlined_nodes_ += 1 + function.node_def_size() + function.signature().input_arg_size();
      if (reader.inlined_nodes_ > kMostInlinedNodes) {
        fail(Code::kResourceExhausted, "the graph's calls expand to more than {} nodes",
             kMostInlinedNodes);
      }
      calls_.push_back(&function);
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { calls_.pop_back(); }

   private:
    std::vector<const FunctionDef*>& calls_;
  };

  const FunctionDef& find_function(const std::string& name) const {
    const auto found = library_.find(name);
    require(found != library_.end(), "the file has no function '{}'", name);
    require(!contains(calls_, found->second), "the function '{}' is recursive", name);
    require(calls_.size() < kDeepestCalls, "calls nest more than {} deep", kDeepestCalls);
    return *found->second;
  }

  Tensor read_tensor(const proto::TensorProto& message) {
    Tensor& tensor = tensors_[&message];
    if (!tensor) tensor = from_proto(message);
    return tensor;
  }

  Attr read_list(const AttrValue::ListValue& list, const Bindings& bindings) {
    std::vector<Attr> items;
    for (const std::string& item : list.s()) items.emplace_back(item);
    for (const int64_t item : list.i()) items.emplace_back(item);
    for (const float item : list.f()) items.emplace_back(double{item});
    for (const bool item : list.b()) items.emplace_back(item);
    for (const int item : list.type()) items.emplace_back(to_dtype(item));
    for (const auto& item : list.shape()) items.emplace_back(from_proto(item));
    for (const auto& item : list.tensor()) items.emplace_back(read_tensor(item));
    for (const auto& item : list.func()) items.emplace_back(read_function(item, bindings));
    return Attr::list(items.empty() ? Attr::Kind::kInt : items[0].kind(), items);
  }

  Attr read_attr(const AttrValue& value, const Bindings& bindings) {
    switch (value.value_case()) {
      case AttrValue::kS:
        return value.s();
      case AttrValue::kI:
        return int64_t{value.i()};
      case AttrValue::kF:
        return double{value.f()};
      case AttrValue::kB:
        return value.b();
      case AttrValue::kType:
        return to_dtype(value.type());
      case AttrValue::kShape:
        return from_proto(value.shape());
      case AttrValue::kTensor:
        return read_tensor(value.tensor());
      case AttrValue::kFunc:
        return read_function(value.func(), bindings);
      default:
        return read_list(value.list(), bindings);
    }
  }

  void read_attrs(const proto::NodeDef& node, const Bindings& bindings, Draft& draft) {
    const std::vector<std::string> callees = callee_attrs(node.op());
    proto::NodeDef unread;
    for (const auto& [name, value] : bind_attrs(node.attr(), bindings)) {
      const bool is_note = name.starts_with('_');
      const bool has_functions = value->has_func() || value->list().func_size() > 0;
      if (name == kRefusalAttr || name == kUnreadAttr || (is_note && has_functions)) continue;
      if (contains(callees, name)) {
        (*unread.mutable_attr())[name] = *value;
        continue;
      }
      try {
        Attr attr = read_attr(*value, bindings);
        if (name != "_output_shapes") draft.attrs.push_back({name, std::move(attr)});
        for (int i = 0; name == "_output_shapes" && i < value->list().shape_size(); ++i) {
          draft.shapes.push_back(from_proto(value->list().shape(i)));
        }
      } catch (const Error& error) {
        if (error.code() == Code::kResourceExhausted) throw;
        if (is_note) continue;
        (*unread.mutable_attr())[name] = *value;
        draft.refusal = text("attr '{}': {}", name, error.what());
      }
    }
    if (!unread.attr().empty()) draft.set_attr(std::string(kUnreadAttr), serialize(unread));
  }

  // The position of element `index` of the result `name`, as functions spell their tensors.
  int output_index(Draft& draft, const std::string& name, int index) const {
    if (is_call_op(draft.type)) return index;
    int first = 0;
    if (const auto callee = library_.find(draft.type); callee != library_.end()) {
      for (const auto& result : callee->second->signature().output_arg()) {
        if (result.name() == name) return first;
        ++first;
      }
    } else if (const Op* op = find_op(draft.type)) {
      for (const Signature::Argument& result : op->results) {
        if (result.name == name) return first + index;
        first += result.count(draft.attrs);
      }
    } else {
      // The order of an unknown op's results is unknown too. They are numbered as they are met.
      for (int seen = 0;; ++first) {
        if (first == std::ssize(draft.results)) draft.results.push_back({.name = name});
        if (draft.results[first].name == name && seen++ == index) return first;
      }
    }
    fail(Code::kInvalidArgument, "'{}' has no result named '{}'", draft.name, name);
  }

  Link find_link(const std::string& input, Scope& scope, const std::string& user) const {
    auto [name, index] = split_endpoint(input);
    std::string result;
    if (const std::size_t colon = name.find(':'); scope.function && colon != std::string::npos) {
      result = name.substr(colon + 1);
      name.resize(colon);
    }
    const auto found = scope.ids.find(name);
    require(found != scope.ids.end(), "Node '{}': Unknown input node '{}'", user, input);
    if (!result.empty() && index >= 0) {
      index = output_index(scope.drafts[found->second], result, index);
    }
    return {found->second, index};
  }

  void read_nodes(const NodeDefs& nodes, Scope& scope) {
    const int first = static_cast<int>(scope.drafts.size());
    for (const proto::NodeDef& node : nodes) {
      require(!node.name().empty() && node.name().find_first_of(":^") == std::string::npos,
              "'{}' is not a valid name for a node", node.name());
      require(scope.ids.emplace(node.name(), scope.drafts.size()).second, "Node '{}' is not unique",
              node.name());
      require(!node.op().empty(), "node '{}' has no op", node.name());
      Draft draft{.name = scope.prefix + node.name(),
                  .type = node.op(),
                  .device = node.device().empty() ? scope.device : node.device(),
                  .is_in_file = scope.function == nullptr};
      read_attrs(node, scope.bindings, draft);
      upgrade_attrs(draft, producer_);
      outputs_.count_declared(draft);
      scope.drafts.push_back(std::move(draft));
    }
    for (int i = 0; i < nodes.size(); ++i) {
      Draft& draft = scope.drafts[first + i];
      if (nodes[i].input().empty()) draft.controls = scope.start;
      for (const std::string& input : nodes[i].input()) {
        const Link link = find_link(input, scope, draft.name);
        outputs_.count_used(scope.drafts[link.draft], link.index);
        link.index < 0 ? draft.controls.push_back(link.draft) : draft.inputs.push_back(link);
      }
    }
  }

  void lower_calls(const NodeDefs& nodes, const Scope& scope) {
    const bool has_branches = has_switches(nodes);
    for (const proto::NodeDef& node : nodes) {
      const int id = scope.ids.at(node.name());
      const std::vector<Callee> callees = callees_of(node, scope, id);
      if (!callees.empty()) lower_call(scope.drafts, id, callees, has_branches);
    }
  }

  // None for an ordinary node, and for a call that is refused.
  std::vector<Callee> callees_of(const proto::NodeDef& node, const Scope& scope, int id) {
    Draft& draft = scope.drafts[id];
    std::vector<Callee> callees;
    const auto add = [&](const std::string& name, const AttrMap& attrs) {
      callees.push_back(callee(find_function(name), bind_attrs(attrs, scope.bindings), scope, id));
    };
    try {
      const std::vector<std::string> names = callee_attrs(node.op());
      if (names.empty() && library_.contains(node.op())) add(node.op(), node.attr());
      for (const std::string& name : names) {
        const auto found = node.attr().find(name);
        require(found != node.attr().end(), "attr '{}' is missing", name);
        const AttrValue& value = resolve(found->second, scope.bindings);
        if (name != "branches") {
          add(value.func().name(), value.func().attr());
          continue;
        }
        for (const auto& function : value.list().func()) add(function.name(), function.attr());
      }
    } catch (const Error& error) {
      draft.refusal = error.what();
      callees.clear();
    }
    return callees;
  }

  Callee callee(const FunctionDef& function, const Bindings& bindings, const Scope& caller,
                int id) {
    Callee made;
    const proto::OpDef& signature = function.signature();
    for (const auto& argument : signature.input_arg()) {
      made.arguments.push_back(dtype_of(argument, bindings));
    }
    for (int i = 0; i < signature.output_arg_size(); ++i) {
      made.results.push_back(dtype_of(signature.output_arg(i), bindings));
      made.returns_argument.push_back(i < signature.input_arg_size() &&
                                      origin_of(function, signature.output_arg(i).name()) ==
                                          signature.input_arg(i).name());
    }
    for (const proto::GradientDef& gradient : file_.library().gradient()) {
      if (gradient.function_name() == signature.name()) made.gradient = gradient.gradient_func();
    }
    made.inline_at = [this, &function, bindings, &drafts = caller.drafts, id](
                         const std::string& name, const Links& arguments, const Controls& start) {
      Scope scope{drafts, name + "/", drafts[id].device, bindings, start, &function};
      return read_body(scope, "Identity", arguments);
    };
    return made;
  }

  // A function from before control_ret runs its stateful nodes, whether or not they are used.
  Controls targets_of(Scope& scope) const {
    const FunctionDef& function = *scope.function;
    std::set<int> targets;
    for (const auto& entry : function.control_ret()) {
      targets.insert(find_link("^" + entry.second, scope, scope.prefix).draft);
    }
    if (!targets.empty()) return {targets.begin(), targets.end()};
    for (const proto::NodeDef& node : function.node_def()) {
      const Op* op = find_op(node.op());
      if (op == nullptr || op->effect != Effect::kNone) targets.insert(scope.ids.at(node.name()));
    }
    const bool has_branches = has_switches(function.node_def());
    const auto note_use = [&](const std::string& input) {
      // Waiting for a node in a branch would kill the call whenever that is not taken.
      const int id = find_link(input, scope, scope.prefix).draft;
      if (has_branches || find_op(scope.drafts[id].type) == nullptr) targets.erase(id);
    };
    for (const proto::NodeDef& node : function.node_def()) {
      for (const std::string& input : node.input()) note_use(input);
    }
    for (const auto& entry : function.ret()) note_use(entry.second);
    return {targets.begin(), targets.end()};
  }

  // The arguments become nodes of `argument_type`, which take `values` if there are any.
  Inlined read_body(Scope& scope, const std::string& argument_type, const Links& values) {
    const FunctionDef& function = *scope.function;
    const Call call(*this, function);
    const auto add = [&](const proto::OpDef::ArgDef& argument, const std::string& type, Links in) {
      const char* type_attr = in.empty() ? "dtype" : "T";
      scope.drafts.push_back({.name = scope.prefix + argument.name(),
                              .type = type,
                              .inputs = std::move(in),
                              .attrs = {{type_attr, dtype_of(argument, scope.bindings)}},
                              .device = scope.device});
      return static_cast<int>(scope.drafts.size()) - 1;
    };
    for (int i = 0; i < function.signature().input_arg_size(); ++i) {
      const auto& argument = function.signature().input_arg(i);
      scope.ids[argument.name()] =
          add(argument, argument_type, values.empty() ? Links() : Links{values[i]});
      scope.drafts.back().controls = scope.start;
    }
    read_nodes(function.node_def(), scope);
    Inlined inlined{.targets = targets_of(scope)};
    for (const auto& result : function.signature().output_arg()) {
      const auto found = function.ret().find(result.name());
      require(found != function.ret().end() && !found->second.starts_with('^'),
              "the function '{}' does not return its result '{}'", function.signature().name(),
              result.name());
      const Link value = find_link(found->second, scope, function.signature().name());
      inlined.results.push_back({add(result, "Identity", {value}), 0});
    }
    lower_calls(function.node_def(), scope);
    return inlined;
  }

  std::shared_ptr<const Function> read_function(const proto::NameAttrList& name,
                                                const Bindings& bindings) {
    const FunctionDef& function = find_function(name.name());
    const bool is_shared = name.attr().empty();
    if (is_shared && functions_.contains(&function)) return functions_[&function];
    Drafts drafts;
    Scope scope{drafts, "", "", bind_attrs(name.attr(), bindings), {}, &function};
    const Inlined body = read_body(scope, "Placeholder", {});
    Function made{name.name(), std::make_shared<Graph>()};
    build(*made.body, drafts, {});
    for (int i = 0; i < function.signature().input_arg_size(); ++i) {
      made.arguments.push_back({drafts[i].node, 0});
    }
    for (const Link result : body.results) made.results.push_back({drafts[result.draft].node, 0});
    for (const int target : body.targets) made.targets.push_back(drafts[target].node);
    auto shared = std::make_shared<const Function>(std::move(made));
    if (is_shared) functions_[&function] = shared;
    return shared;
  }

  const proto::GraphDef& file_;
  int producer_;
  std::unordered_map<std::string, const FunctionDef*> library_;
  std::unordered_map<const FunctionDef*, std::shared_ptr<const Function>> functions_;
  std::unordered_map<const proto::TensorProto*, Tensor> tensors_;  // calls share their constants
  std::vector<const FunctionDef*> calls_;
  int64_t inlined_nodes_ = 0;
  OutputCount outputs_;
};

}  // namespace

ImportedNodes import_graph_def(Graph& graph, const proto::GraphDef& message,
                               const ImportOptions& options) {
  check_size_of_constants(message);
  return reporting_lack_of_memory([&] {
    Reader reader(message);
    Drafts drafts = reader.read();
    ImportedNodes nodes = build(graph, drafts, options);
    reader.follow_renamed_variables(drafts);
    return nodes;
  });
}

ImportedNodes import_graph_def(Graph& graph, std::string_view bytes, const ImportOptions& options) {
  proto::GraphDef message;
  parse_graph_def(bytes, message);
  return import_graph_def(graph, message, options);
}

std::vector<std::string> unknown_ops(const Graph& graph) {
  std::set<std::string> types;
  for (int id = 0; id < graph.size(); ++id) {
    if (is_opaque(graph.node(id))) types.insert(graph.node(id).type());
  }
  return {types.begin(), types.end()};
}

}  // namespace flowstone
