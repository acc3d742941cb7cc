// Graphs, nodes and gradients.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "autodiff/gradients.h"
#include "common.h"
#include "graph/graph_def_import.h"
#include "graph/inference.h"
#include "graph/loop.h"
#include "graph/op.h"
// After Python.h.
#include <frameobject.h>

namespace flowstone::python {
namespace {

using namespace nb::literals;

struct ContextHandle {
  GraphHandle owner;
  FlowContext* context;
};

// A Site whose nodes are still ids.
struct SiteSpec {
  Site site;
  Dims control_inputs;
  const Graph* graph_of_context = nullptr;

  Site in(const GraphHandle& owner) const {
    require(site.context == nullptr || graph_of_context == owner.graph.get(),
            "the context belongs to another graph");
    Site resolved = site;
    for (int64_t id : control_inputs) resolved.control_inputs.push_back(&owner.node(id));
    return resolved;
  }

  Site in_loop(const GraphHandle& owner) const {
    require(site.context != nullptr && site.context->is_loop(), "the site is not a loop");
    return in(owner);
  }
};

// The innermost line on the call stack that is not flowstone's own.
std::string user_line() {
  static const std::string kPackage = to_bytes(nb::module_::import_("os").attr("fsencode")(
                                          nb::module_::import_("flowstone").attr("__path__")[0])) +
                                      "/";
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
    const nb::object path = nb::steal(
        PyUnicode_EncodeFSDefault(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename));
    if (!path.is_valid()) throw nb::python_error();
    const std::string file = to_bytes(path);
    if (!file.starts_with(kPackage) && !file.ends_with("/contextlib.py"))
      return text("{}:{}", file, PyFrame_GetLineNumber(raw));
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

nb::object from_output(Output output) {
  return output ? nb::object(nb::make_tuple(output.node->id, output.index)) : nb::none();
}

nb::object from_context(const GraphHandle& owner, FlowContext* context) {
  return context == nullptr ? nb::none() : nb::cast(ContextHandle{owner, context});
}

std::vector<Output> to_outputs(const GraphHandle& owner, nb::handle endpoints) {
  std::vector<Output> outputs;
  for (const nb::handle endpoint : endpoints) outputs.push_back(owner.output(endpoint));
  return outputs;
}

std::vector<Gradient> to_gradients(const GraphHandle& owner, nb::handle items) {
  std::vector<Gradient> gradients;
  for (const nb::handle item : items) {
    const auto part = [&](int i) {
      return item.is_none() || item[i].is_none() ? Output() : owner.output(nb::object(item[i]));
    };
    gradients.push_back({part(0), part(1), part(2)});
  }
  return gradients;
}

nb::object from_gradient(const Gradient& gradient) {
  if (!gradient) return nb::none();
  return nb::make_tuple(from_output(gradient.values), from_output(gradient.indices),
                        from_output(gradient.dense_shape));
}

nb::list gradients(const GraphHandle& owner, nb::handle ys, nb::handle xs, nb::handle grad_ys,
                   nb::handle stop, const SiteSpec& site, bool colocate, bool gate,
                   nb::handle overridden, nb::handle override) {
  GradientRequest request{to_outputs(owner, ys),
                          to_outputs(owner, xs),
                          to_gradients(owner, grad_ys),
                          to_outputs(owner, stop),
                          site.in(owner),
                          colocate,
                          gate};
  if (!overridden.is_none()) {
    request.is_overridden = [&](const Node& node) { return nb::cast<bool>(overridden(node.id)); };
    request.override = [&](GradientContext& g) {
      nb::list incoming;
      for (int i = 0; i < g.num_outputs(); ++i) incoming.append(from_gradient(g.incoming(i)));
      const std::vector<Gradient> results =
          to_gradients(owner, override(g.forward().id, incoming, g.site().scope,
                                       from_context(owner, g.site().context)));
      require(std::ssize(results) == g.num_inputs(), "{} gradients were given for {} inputs",
              results.size(), g.num_inputs());
      for (int i = 0; i < g.num_inputs(); ++i) g.set(i, results[i]);
    };
  }
  nb::list results;
  for (const Gradient& gradient : building([&] { return add_gradients(*owner.graph, request); })) {
    results.append(from_gradient(gradient));
  }
  return results;
}

NodeHandle add_node(const GraphHandle& owner, std::string type, std::string name, nb::handle inputs,
                    const nb::dict& attrs, const SiteSpec& site) {
  return building([&] {
    const Op* op = find_op(type);
    require(op != nullptr, "flowstone has no op named '{}'", type);
    NodeSpec spec{std::move(type), std::move(name), to_outputs(owner, inputs), {}};
    for (const auto [key, value] : attrs) {
      const auto attr_name = nb::cast<std::string>(key);
      spec.attrs.push_back({attr_name, to_attr(*op, attr_name, value)});
    }
    return NodeHandle{owner, &owner.graph->add_node(std::move(spec), site.in(owner))};
  });
}

nb::dict import_nodes(const GraphHandle& owner, const nb::bytes& serialized, const SiteSpec& site,
                      const nb::dict& input_map, nb::handle required) {
  ImportOptions options{.site = site.in(owner)};
  for (const auto [name, value] : input_map) {
    const bool is_node = nb::cast<int>(value[1]) < 0;
    options.input_map[to_bytes(name)] =
        is_node ? Output{&owner.node(nb::cast<int>(value[0])), 0} : owner.output(value);
  }
  for (const nb::handle name : required) options.required.push_back(to_bytes(name));
  const std::string_view bytes(serialized.c_str(), serialized.size());
  nb::dict ids;
  for (const auto& [name, node] :
       building([&] { return import_graph_def(*owner.graph, bytes, options); })) {
    ids[to_str(name)] = node->id;
  }
  return ids;
}

Output output_of(const NodeHandle& self, int index) {
  if (index < 0 || index >= std::ssize(self.node->outputs)) throw nb::index_error("no such output");
  return {self.node, index};
}

nb::object value_as_shape(const NodeHandle& self, int index) {
  const TensorInfo& info = output_of(self, index).info();
  if (info.shape.rank() != 1 || !is_integer(info.dtype)) return nb::none();
  const InputInfos inputs = {&info};
  const std::optional<Dims> sizes = ShapeContext(*self.node, inputs, {}).partial_ints(0);
  return sizes ? from_shape(*sizes) : nb::none();
}

void bind_node(nb::module_& module) {
  using Self = const NodeHandle&;
  nb::class_<NodeHandle>(module, "Node")
      .def_prop_ro("id", [](Self self) { return self.node->id; })
      .def_prop_ro("name", [](Self self) { return self.node->name; })
      .def_prop_ro("type", [](Self self) { return self.node->type(); })
      .def_prop_ro("origin", [](Self self) { return to_str(self.node->origin); })
      .def_prop_rw(
          "device", [](Self self) { return self.node->device; },
          [](Self self, std::string device) {
            self.owner.graph->set_device(*self.node, std::move(device));
          })
      .def_prop_ro("context",
                   [](Self self) { return from_context(self.owner, self.node->context); })
      .def_prop_ro("inputs",
                   [](Self self) {
                     nb::list inputs;
                     for (const Output input : self.node->inputs) inputs.append(from_output(input));
                     return inputs;
                   })
      .def_prop_ro("control_inputs",
                   [](Self self) {
                     nb::list ids;
                     for (const Node* control : self.node->control_inputs) ids.append(control->id);
                     return ids;
                   })
      .def_prop_ro("num_outputs", [](Self self) { return self.node->outputs.size(); })
      .def("dtype",
           [](Self self, int index) { return static_cast<int>(output_of(self, index).dtype()); })
      .def("is_ref", [](Self self, int index) { return output_of(self, index).info().is_ref; })
      .def("shape", [](Self self, int index) { return from_shape(output_of(self, index).shape()); })
      .def(
          "refine_shape",
          [](Self self, int index, nb::handle shape) {
            building(
                [&] { self.owner.graph->refine_shape(output_of(self, index), to_shape(shape)); });
          },
          "index"_a, "shape"_a.none())
      .def("value",
           [](Self self, int index) {
             const Tensor* value = output_of(self, index).info().constant();
             return value == nullptr ? nb::none() : to_array(*value);
           })
      .def("value_as_shape", value_as_shape)
      .def("consumers",
           [](Self self, int index) {
             const Output output = output_of(self, index);
             nb::list ids;
             const Node* previous = nullptr;
             for (const Node* consumer : self.node->consumers) {
               if (std::exchange(previous, consumer) == consumer) continue;
               for (const Output input : consumer->inputs) {
                 if (input == output) ids.append(consumer->id);
               }
             }
             return ids;
           })
      .def("attr_names",
           [](Self self) {
             nb::list names;
             for (const NamedAttr& attr : self.node->attrs) names.append(attr.name);
             return names;
           })
      .def("attr",
           [](Self self, std::string_view name) {
             const Attr& attr = *building([&] { return &self.node->attr(name); });
             return nb::make_tuple(name_of(attr.kind()), attr.is_list(), from_attr(attr));
           })
      .def("set_attr",
           [](Self self, const std::string& name, nb::handle value) {
             building([&] {
               self.owner.graph->set_attr(*self.node, name, to_attr(*self.node->op, name, value));
             });
           })
      .def("add_control_input",
           [](Self self, int id) {
             self.owner.graph->add_control_input(*self.node, self.owner.node(id));
           })
      .def("replace_input", [](Self self, int position, nb::handle value) {
        building([&] {
          self.owner.graph->replace_input(*self.node, position, self.owner.output(value));
        });
      });
}

void bind_sites(nb::module_& module) {
  using Self = const ContextHandle&;
  nb::class_<ContextHandle>(module, "FlowContext")
      .def_prop_ro("name", [](Self self) { return self.context->name; })
      .def_prop_ro("is_loop", [](Self self) { return self.context->is_loop(); })
      .def_prop_ro("outer", [](Self self) { return from_context(self.owner, self.context->outer); })
      .def_prop_ro("predicate", [](Self self) { return from_output(self.context->predicate); })
      .def_prop_ro("taken_if", [](Self self) { return self.context->taken_if; })
      .def_prop_ro("pivot",
                   [](Self self) {
                     const Node* pivot = self.context->pivot;
                     return pivot == nullptr ? nb::none() : nb::cast(pivot->id);
                   })
      .def_prop_ro("is_gradient", [](Self self) { return self.context->forward != nullptr; })
      .def(
          "__eq__", [](Self self, Self other) { return self.context == other.context; },
          nb::is_operator())
      .def("__hash__", [](Self self) { return std::hash<FlowContext*>()(self.context); });
  nb::class_<SiteSpec>(module, "Site")
      .def(
          "__init__",
          [](SiteSpec* self, std::string scope, std::string device, const ContextHandle* context,
             nb::handle control_inputs) {
            SiteSpec spec{.site = {std::move(scope), std::move(device), user_line()}};
            for (const nb::handle id : control_inputs)
              spec.control_inputs.push_back(nb::cast<int>(id));
            if (context != nullptr) {
              spec.site.context = context->context;
              spec.graph_of_context = context->owner.graph.get();
            }
            new (self) SiteSpec(std::move(spec));
          },
          "scope"_a, "device"_a, "context"_a.none(), "control_inputs"_a);
}

}  // namespace

Node& GraphHandle::node(int64_t id) const {
  if (id < 0 || id >= graph->size()) throw nb::index_error("no such node");
  return graph->node(static_cast<int>(id));
}

Output GraphHandle::output(nb::handle endpoint) const {
  return output_of({*this, &node(nb::cast<int>(endpoint[0]))}, nb::cast<int>(endpoint[1]));
}

void bind_graph(nb::module_& module) {
  bind_sites(module);
  bind_node(module);
  using Self = const GraphHandle&;
  nb::class_<GraphHandle>(module, "Graph")
      .def(nb::init<>())
      .def("__len__", [](Self self) { return self.graph->size(); })
      .def("node",
           [](Self self, int64_t id) {
             return NodeHandle{self, &self.node(id)};
           })
      .def("find",
           [](Self self, std::string_view name) -> std::optional<NodeHandle> {
             Node* node = self.graph->find(name);
             if (node == nullptr) return std::nullopt;
             return NodeHandle{self, node};
           })
      .def("unique_name",
           [](Self self, const std::string& name, bool mark_as_used) {
             return self.graph->unique_name(name, mark_as_used);
           })
      .def("add_node", add_node)
      .def("import_graph_def", import_nodes)
      .def("unknown_ops",
           [](Self self) {
             nb::list types;
             for (const std::string& type : unknown_ops(*self.graph)) types.append(type);
             return types;
           })
      .def(
          "add_branch",
          [](Self self, std::string name, const ContextHandle* outer, nb::handle predicate,
             bool taken_if, int pivot) {
            return from_context(self, &self.graph->add_context(
                                          {.outer = outer == nullptr ? nullptr : outer->context,
                                           .name = std::move(name),
                                           .predicate = self.output(predicate),
                                           .taken_if = taken_if,
                                           .pivot = &self.node(pivot)}));
          },
          "name"_a, "outer"_a.none(), "predicate"_a, "taken_if"_a, "pivot"_a)
      .def(
          "add_loop",
          [](Self self, std::string name, const ContextHandle* outer, int parallel_iterations) {
            return from_context(self, &self.graph->add_context(
                                          {.kind = FlowContext::Kind::kLoop,
                                           .outer = outer == nullptr ? nullptr : outer->context,
                                           .name = std::move(name),
                                           .parallel_iterations = parallel_iterations}));
          },
          "name"_a, "outer"_a.none(), "parallel_iterations"_a)
      .def(
          "add_loop_variable",
          [](Self self, const SiteSpec& site, nb::handle initial, nb::handle shape) {
            return from_output(building([&] {
              return add_loop_variable(*self.graph, site.in_loop(self), self.output(initial),
                                       to_shape(shape));
            }));
          },
          "site"_a, "initial"_a, "shape"_a.none())
      .def("set_loop_condition",
           [](Self self, const SiteSpec& site, nb::handle condition) {
             building([&] {
               set_loop_condition(*self.graph, site.in_loop(self), self.output(condition));
             });
           })
      .def("enter_loop_body",
           [](Self self, const SiteSpec& site, nb::handle variable) {
             return from_output(building([&] {
               return enter_loop_body(*self.graph, site.in_loop(self), self.output(variable));
             }));
           })
      .def("close_loop_variable",
           [](Self self, const SiteSpec& site, nb::handle variable, nb::handle next) {
             return from_output(building([&] {
               return close_loop_variable(*self.graph, site.in_loop(self), self.output(variable),
                                          self.output(next));
             }));
           })
      .def("capture",
           [](Self self, nb::handle value, const SiteSpec& site) {
             return from_output(
                 building([&] { return capture(*self.graph, self.output(value), site.in(self)); }));
           })
      .def("gradients", gradients, "ys"_a, "xs"_a, "grad_ys"_a, "stop"_a, "site"_a, "colocate"_a,
           "gate"_a, "overridden"_a.none(), "override"_a.none());
}

}  // namespace flowstone::python
