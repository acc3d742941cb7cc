#pragma once

#include <mutex>

#include "formats/records.h"

namespace flowstone {

// Writes the files that TensorBoard reads. Messages are given serialised. Nothing is buffered, so
// an event is safe from a crash once its call returns. Threads may share a writer.
class EventWriter {
 public:
  // Starts a new file in `directory`, which is made if need be.
  explicit EventWriter(const std::filesystem::path& directory, std::string suffix = "");

  void add_summary(std::string_view summary, std::int64_t step);
  void add_graph(std::string graph_def, std::int64_t step);
  void add_event(std::string_view event);

  // Releases the file. A later event starts another, as it does if the file has been deleted.
  void close();

 private:
  void start_file();

  std::filesystem::path directory_;
  std::string suffix_;
  std::mutex mutex_;
  std::optional<RecordWriter> file_;
};

}  // namespace flowstone
