// The op registry, and attrs as Python values.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common.h"
#include "graph/function.h"
#include "graph/op.h"

namespace flowstone::python {
namespace {

using Kind = Attr::Kind;

struct FunctionHandle {
  std::shared_ptr<const Function> function;
};

void make_function(FunctionHandle* self, std::string name, const GraphHandle& body,
                   nb::handle arguments, nb::handle results, nb::handle targets) {
  Function function{std::move(name), body.graph};
  for (const nb::handle argument : arguments) {
    function.arguments.push_back(body.output(argument));
    if (function.arguments.back().node->type() != "Placeholder") {
      throw nb::value_error("a function's arguments must be placeholders");
    }
  }
  for (const nb::handle result : results) function.results.push_back(body.output(result));
  for (const nb::handle id : targets) function.targets.push_back(&body.node(nb::cast<int>(id)));
  new (self) FunctionHandle{std::make_shared<const Function>(std::move(function))};
}

bool is_sequence(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

int64_t to_integer(nb::handle value) {
  const int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return number;
}

Attr to_item(Kind kind, nb::handle value) {
  switch (kind) {
    case Kind::kInt:
      return to_integer(value);
    case Kind::kFloat:
      return nb::cast<double>(nb::float_(value));
    case Kind::kBool:
      return static_cast<bool>(nb::bool_(value));
    case Kind::kString:
      return to_bytes(value);
    case Kind::kType:
      return dtype_numbered(to_integer(value));
    case Kind::kShape:
      return to_shape(value);
    case Kind::kFunction:
      return nb::cast<const FunctionHandle&>(value).function;
    default:
      return tensor_from_array(value);
  }
}

nb::object from_item(const Attr& attr, int i) {
  switch (attr.kind()) {
    case Kind::kInt:
      return nb::int_(attr.as_int(i));
    case Kind::kFloat:
      return nb::float_(attr.as_float(i));
    case Kind::kBool:
      return nb::bool_(attr.as_bool(i));
    case Kind::kString:
      return nb::bytes(attr.as_string(i).data(), attr.as_string(i).size());
    case Kind::kType:
      return nb::int_(static_cast<int>(attr.as_dtype(i)));
    case Kind::kShape:
      return from_shape(attr.as_shape(i));
    case Kind::kFunction:
      return nb::cast(FunctionHandle{attr.as_function(i)});
    default:
      return to_array(attr.as_tensor(i));
  }
}

Kind undeclared_kind(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return Kind::kBool;
  return nb::isinstance<nb::int_>(value) ? Kind::kInt : Kind::kString;
}

}  // namespace

Shape to_shape(nb::handle dims) {
  if (dims.is_none()) return Shape::unknown();
  Shape shape;
  for (const nb::handle dim : dims) {
    shape.dims().push_back(dim.is_none() ? kUnknown : to_integer(dim));
    require(shape.dims().back() >= kUnknown, "a size cannot be negative, but is {}",
            shape.dims().back());
  }
  return shape;
}

nb::object from_shape(const Shape& shape) {
  if (!shape.has_rank()) return nb::none();
  nb::list dims;
  for (int64_t dim : shape) dims.append(dim < 0 ? nb::none() : nb::cast(dim));
  return nb::tuple(dims);
}

std::string to_bytes(nb::handle bytes_or_str) {
  if (nb::isinstance<nb::str>(bytes_or_str)) return to_bytes(bytes_or_str.attr("encode")());
  if (!nb::isinstance<nb::bytes>(bytes_or_str)) {
    throw TypeError(text("expected bytes or str, but got {}", nb::repr(bytes_or_str).c_str()));
  }
  const auto bytes = nb::borrow<nb::bytes>(bytes_or_str);
  return {bytes.c_str(), bytes.size()};
}

Attr to_attr(const Op& op, const std::string& name, nb::handle value) {
  const Signature::AttrSpec* spec = op.find_attr_spec(name);
  const Kind kind = spec != nullptr ? spec->kind : undeclared_kind(value);
  if (spec != nullptr ? !spec->is_list : !is_sequence(value)) return to_item(kind, value);
  std::vector<Attr> items;
  for (const nb::handle item : value) items.push_back(to_item(kind, item));
  return Attr::list(kind, items);
}

nb::object from_attr(const Attr& attr) {
  if (!attr.is_list()) return from_item(attr, 0);
  nb::list items;
  for (int i = 0; i < attr.size(); ++i) items.append(from_item(attr, i));
  return items;
}

void bind_ops(nb::module_& module) {
  using Argument = Signature::Argument;
  using AttrSpec = Signature::AttrSpec;
  using namespace nb::literals;
  nb::class_<FunctionHandle>(module, "Function")
      .def("__init__", make_function, "name"_a, "graph"_a, "arguments"_a, "results"_a, "targets"_a)
      .def_prop_ro("name", [](const FunctionHandle& self) { return self.function->name; });
  nb::class_<Argument>(module, "Argument")
      .def_ro("name", &Argument::name)
      .def_prop_ro("dtype",
                   [](const Argument& argument) { return static_cast<int>(argument.dtype); })
      .def_ro("type_attr", &Argument::type_attr)
      .def_ro("number_attr", &Argument::number_attr)
      .def_ro("type_list_attr", &Argument::type_list_attr)
      .def_ro("is_ref", &Argument::is_ref);
  nb::class_<AttrSpec>(module, "AttrSpec")
      .def_ro("name", &AttrSpec::name)
      .def_prop_ro("kind", [](const AttrSpec& spec) { return name_of(spec.kind); })
      .def_ro("is_list", &AttrSpec::is_list)
      .def_prop_ro(
          "choices",
          [](const AttrSpec& spec) { return from_attr(Attr::list(spec.kind, spec.choices)); })
      .def_prop_ro("has_default",
                   [](const AttrSpec& spec) { return spec.default_value.has_value(); })
      .def_prop_ro("default", [](const AttrSpec& spec) {
        return spec.default_value ? from_attr(*spec.default_value) : nb::none();
      });
  nb::class_<Op>(module, "Op")
      .def_prop_ro("name", [](const Op& op) { return op.name; })
      .def_prop_ro("arguments", [](const Op& op) { return op.arguments; })
      .def_prop_ro("results", [](const Op& op) { return op.results; })
      .def_prop_ro("attrs", [](const Op& op) { return op.attrs; })
      .def_prop_ro("has_gradient", [](const Op& op) { return op.gradient != nullptr; })
      .def_prop_ro("stops_gradient", [](const Op& op) { return op.gradient == no_gradient; })
      .def_prop_ro("runs_on_device",
                   [](const Op& op) { return op.runs_on_device || op.map != nullptr; })
      .def_prop_ro("is_stateful", [](const Op& op) { return op.effect != Effect::kNone; });
  module.def("find_op", find_op, nb::rv_policy::reference);
  module.def("op_names", op_names);
}

}  // namespace flowstone::python
