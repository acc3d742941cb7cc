#include "graph/row_context.h"

#include <algorithm>

namespace flowstone {

void RowContext::cut(int first, int last) {
  use.kind = RowUse::Kind::kApart;
  for (int i = first; i < last; ++i) use.cut(i);
}

void RowContext::sum_columns(int axes) {
  // A single column is summed in longer pieces, and narrower types in a wider one.
  if (output(0).size() < 2 || (dtype(0) != DType::kFloat32 && dtype(0) != DType::kFloat64)) return;
  use = {.kind = RowUse::Kind::kColumnSums, .summed_axes = axes};
  use.cut(0);
}

bool RowContext::names_later_axis(int input) const {
  const std::optional<int64_t> axis = integer(input);
  return axis && normalize_axis(*axis, output(0).rank()) > 0;
}

void rows_of_first_input(RowContext& c) {
  if (c.input(0).rank() > 1) c.cut(0);
}

void rows_of_reshape(RowContext& c) {
  if (c.input(0).rank() == 0 || c.output(0).rank() == 0) return;
  const int64_t from = c.input(0)[0];
  const int64_t to = c.output(0)[0];
  // A shape that is computed could be wrong, which only the shape rule would notice.
  if (c.num_inputs() > 1 && c.value(1) == nullptr) return;
  const bool are_nested =
      from == kUnknown || to == kUnknown
          ? c.input(0).slice(1).size() == c.output(0).slice(1).size()
          : std::min(from, to) > 1 && std::max(from, to) % std::min(from, to) == 0;
  if (are_nested) c.cut(0);
}

}  // namespace flowstone
