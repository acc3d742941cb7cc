#include "flowstone/summary_writer.h"

#include "api/access.h"
#include "formats/event_writer.h"
#include "formats/summaries.h"
#include "graph/graph_def_export.h"

namespace flowstone::api {

struct detail::EventFile : EventWriter {
  using EventWriter::EventWriter;
};

namespace {

EventWriter& opened(const std::shared_ptr<detail::EventFile>& file) {
  check(file != nullptr, "the summary writer was moved from");
  return *file;
}

}  // namespace

SummaryWriter::SummaryWriter(const std::filesystem::path& directory)
    : file_(guarded([&] { return std::make_shared<detail::EventFile>(directory); })) {}

void SummaryWriter::scalar(const std::string& tag, double value, int64_t step) const {
  const auto stored = static_cast<float>(value);
  guarded([&] { opened(file_).add_summary(scalar_summary({&tag, 1}, {&stored, 1}), step); });
}

void SummaryWriter::histogram(const std::string& tag, const Array& values, int64_t step) const {
  guarded([&] {
    const flowstone::Tensor& tensor = Access::tensor(values);
    check(is_floating(tensor.dtype()) || is_integer(tensor.dtype()),
          "the histogram '{}' needs numbers, not {}", tag, tensor.dtype());
    std::vector<double> numbers(tensor.size());
    for (int64_t i = 0; i < tensor.size(); ++i) numbers[i] = tensor.double_at(i);
    opened(file_).add_summary(histogram_summary(tag, numbers), step);
  });
}

void SummaryWriter::graph(const Graph& graph) const {
  guarded(
      [&] { opened(file_).add_graph(serialize_graph_def(Access::state(graph)->graph, true), 0); });
}

void SummaryWriter::add(const Array& summary, int64_t step) const {
  guarded([&] { opened(file_).add_summary(summary.item<std::string>(), step); });
}

}  // namespace flowstone::api
