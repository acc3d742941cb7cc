#pragma once

#include "flowstone/graph.h"

#pragma GCC visibility push(default)
namespace flowstone::api {

namespace detail {
struct EventFile;
}  // namespace detail

// Writes what TensorBoard shows. Nothing is buffered, and threads may share a writer.
class SummaryWriter {
 public:
  explicit SummaryWriter(const std::filesystem::path& directory);

  void scalar(const std::string& tag, double value, std::int64_t step) const;
  void histogram(const std::string& tag, const Array& values, std::int64_t step) const;
  void graph(const Graph& graph) const;
  // The result of a summary op, such as ImageSummary.
  void add(const Array& summary, std::int64_t step) const;

 private:
  std::shared_ptr<detail::EventFile> file_;
};

}  // namespace flowstone::api
#pragma GCC visibility pop
