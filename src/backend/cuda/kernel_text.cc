#include "backend/cuda/gpu.h"

namespace flowstone::cuda {

std::string_view kernel_text(std::string_view name) {
  using Row = std::pair<std::string_view, std::string_view>;
  for (const Row& row : std::initializer_list<Row>{
#include "kernel_texts.inc"
       }) {
    if (row.first == name) return row.second;
  }
  fail(Code::kInternal, "there is no kernel file called {}", name);
}

}  // namespace flowstone::cuda
