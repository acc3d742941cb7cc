#include "core/error.h"

namespace flowstone {

void Error::blame(int node, std::string_view description) {
  if (node_ >= 0) return;
  node_ = node;
  message_ += "\n  ";
  message_ += description;
}

std::string detail::printable(const Dims& dims) {
  std::string list;
  for (int64_t dim : dims) list += (list.empty() ? "" : ",") + std::to_string(dim);
  return "[" + list + "]";
}

void throw_error(Code code, std::string message) { throw Error(code, std::move(message)); }

}  // namespace flowstone
