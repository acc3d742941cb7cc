// Checks drafts, puts them in order and makes them nodes.

#include <algorithm>
#include <queue>
#include <unordered_set>

#include "graph/import/draft.h"
#include "graph/opaque.h"
#include "graph/roles.h"

namespace flowstone::importing {
namespace {

using Argument = Signature::Argument;

bool has_type(const Draft& draft, std::string_view type) {
  return std::string_view(draft.type).substr(draft.type.starts_with("Ref") ? 3 : 0) == type;
}

// Passes over the graph rely on the inputs and attrs of these, so they cannot be opaque.
bool shapes_the_graph(const Draft& draft) {
  constexpr std::string_view kTypes[] = {"Switch",   "Merge",         "Enter",
                                         "Exit",     "NextIteration", "LoopCond",
                                         "Identity", "StackPopV2",    "StackPushV2"};
  return std::any_of(std::begin(kTypes), std::end(kTypes),
                     [&](std::string_view type) { return has_type(draft, type); });
}

// One entry for each tensor, with the dtype that the attrs give. Nothing if a length is left open.
std::optional<std::vector<Argument>> spell_out(const Op& op, const std::vector<Argument>& arguments,
                                               const Attrs& attrs) {
  std::vector<Argument> tensors;
  for (const Argument& argument : arguments) {
    const std::string& length = argument.number_attr + argument.type_list_attr;
    if (argument.is_list() && find_attr(attrs, length) == nullptr) return std::nullopt;
    const Attr* type = find_attr(attrs, argument.type_attr + argument.type_list_attr);
    const Signature::AttrSpec* spec = op.find_attr_spec(argument.type_attr);
    if (type == nullptr && spec != nullptr && spec->default_value) type = &*spec->default_value;
    for (int i = 0, count = argument.count(attrs); i < count; ++i) {
      DType dtype = argument.dtype;
      if (dtype == DType::kInvalid && type != nullptr) {
        dtype = type->as_dtype(argument.type_list_attr.empty() ? 0 : i);
      }
      tensors.push_back({.name = argument.name, .dtype = dtype, .is_ref = argument.is_ref});
    }
  }
  return tensors;
}

const Attr* find_types(const Draft& draft, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const Attr* attr = find_attr(draft.attrs, name);
    if (attr != nullptr && attr->kind() == Attr::Kind::kType && attr->size() > 0) return attr;
  }
  return nullptr;
}

// For the outputs that no consumer gave a type.
void guess_results(Draft& draft) {
  const bool is_dataset = draft.type.find("Dataset") != std::string::npos;
  const Attr* types =
      find_types(draft, {"output_types", "component_types", "Tout", "out_type", "dtype", "T"});
  draft.results.resize(std::max({draft.results.size(), draft.shapes.size(), std::size_t{1}}));
  for (int i = 0; i < std::ssize(draft.results); ++i) {
    DType& dtype = draft.results[i].dtype;
    if (dtype != DType::kInvalid) continue;
    if (types != nullptr) dtype = types->as_dtype(std::min(i, types->size() - 1));
    if (is_dataset) dtype = DType::kVariant;
    if (dtype == DType::kInvalid) dtype = DType::kFloat32;
  }
}

class GraphBuilder {
 public:
  GraphBuilder(Graph& graph, Drafts& drafts, const ImportOptions& options)
      : graph_(graph), drafts_(drafts), options_(options), has_fixed_results_(drafts.size()) {}

  ImportedNodes run() {
    for (int id = 0; id < std::ssize(drafts_); ++id) {
      if (drafts_[id].is_in_file) ids_[drafts_[id].name] = id;
    }
    for_each_draft([&](int id) { find_results(id); });
    read_options();
    for_each_draft([&](int id) { check_inputs(drafts_[id]); });
    const std::vector<int> order = put_in_order();
    choose_names();

    for (auto& [endpoint, value] : mapped_) {
      if (endpoint.second >= 0) value = capture(graph_, value, options_.site);
    }
    ContextFinder contexts(graph_, options_.site.context);
    for (const int id : order) contexts.place(add_node(id));
    for (const Draft& draft : drafts_) {
      for (int i = 0; i < std::ssize(draft.inputs); ++i) {
        if (!is_back_edge(draft, i)) continue;
        graph_.replace_input(*draft.node, i, output_of(draft.inputs[i]));
      }
    }
    ImportedNodes nodes;
    for (const auto& [name, id] : ids_) nodes[name] = drafts_[id].node;
    return nodes;
  }

 private:
  void for_each_draft(const std::function<void(int)>& visit) {
    for (int id = 0; id < std::ssize(drafts_); ++id) {
      try {
        visit(id);
      } catch (const Error& error) {
        fail(error.code(), "node '{}' ({}): {}", drafts_[id].name, drafts_[id].type, error.what());
      }
    }
  }

  void find_results(int id) {
    Draft& draft = drafts_[id];
    const Op* op = find_op(draft.type);
    if (op == nullptr) return;
    if (auto results = spell_out(*op, op->results, draft.attrs)) {
      draft.results = std::move(*results);
      has_fixed_results_[id] = true;
    }
  }

  // Null if the draft has no such output.
  Argument* result_of(Link link) {
    std::vector<Argument>& results = drafts_[link.draft].results;
    if (link.index >= std::ssize(results)) {
      if (has_fixed_results_[link.draft]) return nullptr;
      results.resize(link.index + 1);
    }
    return &results[link.index];
  }

  Link find(const std::string& endpoint) {
    const auto [name, index] = split_endpoint(endpoint);
    const auto found = ids_.find(name);
    if (found == ids_.end() || (index > 0 && result_of({found->second, index}) == nullptr))
      return {};
    const bool names_output = endpoint.find(':') != std::string::npos;
    if (names_output && result_of({found->second, std::max(index, 0)}) == nullptr) return {};
    return {found->second, index};
  }

  void read_options() {
    for (const auto& [endpoint, value] : options_.input_map) {
      const Link link = find(endpoint);
      require(static_cast<bool>(link), "input_map has '{}', which is not found in graph_def",
              endpoint);
      mapped_[{link.draft, link.index}] = value;
    }
    for (const std::string& endpoint : options_.required) {
      require(static_cast<bool>(find(endpoint)), "Requested return {} '{}' not found in graph def",
              endpoint.find(':') == std::string::npos ? "node" : "tensor", endpoint);
    }
    for (Draft& draft : drafts_) {
      for (Link& input : draft.inputs) {
        const Links& forwarded = drafts_[input.draft].forwarded;
        if (mapped(input) || input.index >= std::ssize(forwarded)) continue;
        if (forwarded[input.index]) input = forwarded[input.index];
      }
    }
  }

  Output mapped(Link link) const {
    const auto found = mapped_.find({link.draft, link.index});
    return found == mapped_.end() ? Output() : found->second;
  }

  // Also gives the outputs of unknown ops the types that their consumers expect.
  void check_inputs(const Draft& draft) {
    const Op* op = find_op(draft.type);
    const auto wanted = op == nullptr ? std::nullopt : spell_out(*op, op->arguments, draft.attrs);
    require(!wanted || wanted->size() == draft.inputs.size(), "it has {} inputs, but needs {}",
            draft.inputs.size(), wanted ? wanted->size() : 0);
    require(draft.refusal.empty() || !shapes_the_graph(draft), "{}", draft.refusal);
    for (int i = 0; i < std::ssize(draft.inputs); ++i) {
      const Link input = draft.inputs[i];
      const Draft& source = drafts_[input.draft];
      Argument* result = result_of(input);
      require(result != nullptr, "its input '{}' has no output {}", source.name, input.index);
      require(
          !is_back_edge(draft, i) || (draft.inputs.size() == 2 && !mapped(draft.inputs[1 - i]) &&
                                      has_type(drafts_[draft.inputs[1 - i].draft], "Enter")),
          "a loop variable needs one Enter and one NextIteration");
      if (!wanted || (*wanted)[i].dtype == DType::kInvalid) continue;
      const Argument& argument = (*wanted)[i];
      if (result->dtype == DType::kInvalid) result->dtype = argument.dtype;
      if (!has_fixed_results_[input.draft]) result->is_ref |= argument.is_ref;
      const DType given = mapped(input) ? mapped(input).dtype() : result->dtype;
      require(given == argument.dtype || !draft.refusal.empty() || source.is_upgraded,
              "input {} was passed {} from '{}:{}', incompatible with expected {}", i, given,
              source.name, input.index, argument.dtype);
    }
  }

  bool is_back_edge(const Draft& draft, int i) const {
    return has_type(draft, "Merge") && has_type(drafts_[draft.inputs[i].draft], "NextIteration");
  }

  // The file's own order, as far as inputs allow.
  std::vector<int> put_in_order() const {
    std::vector<int> missing(drafts_.size());
    std::vector<std::vector<int>> waiting(drafts_.size());
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int id = 0; id < std::ssize(drafts_); ++id) {
      const Draft& draft = drafts_[id];
      Controls sources = draft.controls;
      for (int i = 0; i < std::ssize(draft.inputs); ++i) {
        if (!is_back_edge(draft, i)) sources.push_back(draft.inputs[i].draft);
      }
      for (const int source : sources) waiting[source].push_back(id);
      missing[id] = static_cast<int>(sources.size());
      if (sources.empty()) ready.push(id);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const int id : waiting[order.back()]) {
        if (--missing[id] == 0) ready.push(id);
      }
    }
    for (int id = 0; id < std::ssize(drafts_); ++id) {
      require(missing[id] == 0, "node '{}' is in or after a cycle that is not a while loop",
              drafts_[id].name);
    }
    return order;
  }

  void choose_names() {
    std::unordered_set<std::string> taken;
    std::unordered_map<std::string, int> suffixes;
    const auto claim = [&](const std::string& name) {
      return graph_.find(name) == nullptr && taken.insert(name).second;
    };
    std::vector<int> renamed;
    for (int id = 0; id < std::ssize(drafts_); ++id) {
      names_.push_back(options_.site.scope + drafts_[id].name);
      if (!drafts_[id].is_in_file || !claim(names_[id])) renamed.push_back(id);
    }
    for (const int id : renamed) {
      const std::string base = names_[id];
      while (!claim(names_[id])) names_[id] = text("{}_{}", base, ++suffixes[base]);
    }
  }

  // For attrs that name other things.
  void rename_attrs(Draft& draft) {
    if (const Attr* frame = find_attr(draft.attrs, "frame_name");
        frame && has_type(draft, "Enter")) {
      std::string& name = frames_[frame->as_string()];
      if (name.empty()) name = graph_.unique_name(options_.site.scope + frame->as_string());
      draft.set_attr("frame_name", name);
    }
    // Later gradients must not add to the tensor arrays of these.
    if (const Attr* source = find_attr(draft.attrs, "source");
        source && draft.type == "TensorArrayGradV3") {
      const std::string& scope = source->as_string();
      graph_.unique_name(scope + (scope.ends_with('/') ? "call" : "/call"));
    }
    const Attr* groups = find_attr(draft.attrs, "_class");
    if (groups == nullptr) return;
    std::vector<Attr> renamed;
    for (int i = 0; draft.is_in_file && i < groups->size(); ++i) {
      const std::string& group = groups->as_string(i);
      const auto found = group.starts_with("loc:@") ? ids_.find(group.substr(5)) : ids_.end();
      if (found != ids_.end()) renamed.emplace_back("loc:@" + names_[found->second]);
    }
    draft.remove_attr("_class");
    if (!renamed.empty()) draft.set_attr("_class", Attr::list(Attr::Kind::kString, renamed));
  }

  Output output_of(Link link) const {
    if (const Output value = mapped(link)) return value;
    Node* node = drafts_[link.draft].node;
    require(link.index < std::ssize(node->outputs), "'{}' has no output {}", node->name,
            link.index);
    return {node, link.index};
  }

  Site site_of(const Draft& draft, const std::string& name) {
    Site site = options_.site;
    site.control_inputs.clear();
    bool has_new_input = false;
    for (const int control : draft.controls) {
      const Output replacement = mapped({control, -1});
      has_new_input |= !replacement;
      site.control_inputs.push_back(replacement ? replacement.node : drafts_[control].node);
    }
    for (const Link input : draft.inputs) has_new_input |= !mapped(input);
    if (!has_new_input) {
      const std::vector<Node*>& awaited = options_.site.control_inputs;
      site.control_inputs.insert(site.control_inputs.end(), awaited.begin(), awaited.end());
      std::vector<Output> no_inputs;
      site = enter_context(graph_, name, no_inputs, site);
    }
    site.device = options_.clear_devices ? "" : draft.device;
    return site;
  }

  Node& add_node(int id) {
    Draft& draft = drafts_[id];
    rename_attrs(draft);
    NodeSpec spec{draft.type, names_[id], {}, draft.attrs};
    bool takes_mapped = false;
    for (int i = 0; i < std::ssize(draft.inputs); ++i) {
      // A loop's first value stands in for the next until that exists.
      spec.inputs.push_back(output_of(draft.inputs[is_back_edge(draft, i) ? 1 - i : i]));
      takes_mapped |= static_cast<bool>(mapped(draft.inputs[i]));
    }
    const Site site = site_of(draft, spec.name);
    if (draft.refusal.empty() && find_op(draft.type) != nullptr) {
      try {
        draft.node = &graph_.add_border_node(spec, site);
      } catch (const Error& error) {
        if (shapes_the_graph(draft) || (takes_mapped && error.code() != Code::kUnimplemented))
          throw;
        draft.refusal = error.what();
      }
    }
    if (draft.node == nullptr) {
      require(!shapes_the_graph(draft), "there is no op {}", draft.type);
      if (!has_fixed_results_[id] || !draft.results.empty()) guess_results(draft);
      draft.node = &add_opaque_node(graph_, std::move(spec), site, draft.results, draft.refusal);
    }
    Node& node = *draft.node;
    for (int i = 0; i < std::min(std::ssize(node.outputs), std::ssize(draft.shapes)); ++i) {
      if (!node.outputs[i].shape.is_compatible_with(draft.shapes[i])) continue;
      graph_.refine_shape({&node, i}, draft.shapes[i]);
    }
    return node;
  }

  Graph& graph_;
  Drafts& drafts_;
  const ImportOptions& options_;
  std::vector<bool> has_fixed_results_;
  std::unordered_map<std::string, int> ids_;
  std::map<std::pair<int, int>, Output> mapped_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::string> frames_;
};

}  // namespace

ImportedNodes build(Graph& graph, Drafts& drafts, const ImportOptions& options) {
  upgrade_ops(drafts);
  return GraphBuilder(graph, drafts, options).run();
}

}  // namespace flowstone::importing
