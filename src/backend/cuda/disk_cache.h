#pragma once

#include <optional>
#include <string>

// Compiled kernels, kept in flowstone/kernels of the user's cache folder. A file that is damaged
// or cannot be written costs a compilation and nothing else.
namespace flowstone::cuda {

std::optional<std::string> read_cached(const std::string& key);
void write_cached(const std::string& key, const std::string& value);

}  // namespace flowstone::cuda
