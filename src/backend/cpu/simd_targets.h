#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flowstone {

// The instruction sets that were compiled in and that this processor has, best first.
std::vector<std::string> simd_targets();

// Makes every kernel use one of them, or the best again if `name` is empty. For tests and
// benchmarks: nothing may be running meanwhile. Throws InvalidArgument for any other name.
void use_simd_target(std::string_view name);

}  // namespace flowstone
