#include "ops/data/common.h"

namespace flowstone::data {

Structure structure_of(const Node& node) {
  Structure structure;
  const Attr* shapes = find_attr(node.attrs, "output_shapes");
  if (shapes == nullptr) return structure;
  const Attr& dtypes =
      node.attr(node.op->find_attr_spec("output_types") ? "output_types" : "Toutput_types");
  require(shapes->size() == 0 || shapes->size() == dtypes.size(),
          "there are {} output shapes for {} output types", shapes->size(), dtypes.size());
  for (int i = 0; i < dtypes.size(); ++i) {
    structure.dtypes.push_back(dtypes.as_dtype(i));
    structure.shapes.push_back(shapes->size() == 0 ? Shape::unknown() : shapes->as_shape(i));
  }
  return structure;
}

Element inputs_named(const KernelContext& k, std::string_view name) {
  Element inputs;
  int first = 0;
  for (const Signature::Argument& argument : k.node().op->arguments) {
    const int count = argument.count(k.node().attrs);
    for (int i = 0; argument.name == name && i < count; ++i)
      inputs.push_back(k.input(first + i).retained());
    first += count;
  }
  return inputs;
}

Closure closure_of(const KernelContext& k, std::string_view function, std::string_view captured) {
  return {k.attr(function).as_function(), inputs_named(k, captured)};
}

}  // namespace flowstone::data
