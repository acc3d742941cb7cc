// Joining strings.

#include "ops/common.h"

namespace flowstone {
namespace {

void join_shape(ShapeContext& c) {
  Shape shape = Shape::unknown();
  bool all_scalars = true;
  for (int i = 0; i < c.num_inputs(); ++i) {
    if (c.input(i).rank() == 0) continue;
    all_scalars = false;
    shape = merge(shape, c.input(i));
  }
  c.set_output(0, all_scalars ? Shape() : shape);
}

void join(KernelContext& k) {
  const std::string& separator = k.attr("separator").as_string();
  const std::span<std::string> joined = k.allocate().elements<std::string>();
  for (int i = 0; i < k.num_inputs(); ++i) {
    const auto* pieces = k.input(i).data<std::string>();
    const std::size_t step = k.input(i).rank() == 0 ? 0 : 1;
    for (std::size_t j = 0; j < joined.size(); ++j) {
      if (i > 0) joined[j] += separator;
      joined[j] += pieces[j * step];
    }
  }
}

const OpDef kOps[] = {
    {.signature =
         "StringJoin(inputs: N * string) -> (output: string); N: int; separator: string = ''",
     .shape = join_shape,
     .gradient = no_gradient,
     .kernel = join},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
