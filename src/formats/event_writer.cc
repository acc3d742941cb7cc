#include "formats/event_writer.h"

#include <sys/utsname.h>

#include <chrono>

#include "core/error.h"
#include "formats/messages.h"

namespace flowstone {
namespace {

proto::Event event_at(std::int64_t step) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  proto::Event event;
  event.set_wall_time(now.count());
  event.set_step(step);
  return event;
}

}  // namespace

EventWriter::EventWriter(const std::filesystem::path& directory, std::string suffix)
    : directory_(std::filesystem::current_path() / directory), suffix_(std::move(suffix)) {
  start_file();
}

void EventWriter::add_summary(std::string_view summary, std::int64_t step) {
  proto::Event event = event_at(step);
  require(parse(summary, *event.mutable_summary()), "these {} bytes are not a serialised Summary",
          summary.size());
  add_event(serialize(event));
}

void EventWriter::add_graph(std::string graph_def, std::int64_t step) {
  proto::Event event = event_at(step);
  event.set_graph_def(std::move(graph_def));
  add_event(serialize(event));
}

void EventWriter::add_event(std::string_view event) {
  const std::lock_guard lock(mutex_);
  if (!file_ || file_->is_deleted()) start_file();
  file_->write(event);
}

void EventWriter::close() {
  const std::lock_guard lock(mutex_);
  file_.reset();
}

void EventWriter::start_file() {
  file_.reset();
  check_path(directory_);
  std::error_code problem;
  std::filesystem::create_directories(directory_, problem);
  if (problem) fail_on_file("make the folder", directory_, problem.value());

  proto::Event header = event_at(0);
  header.set_file_version("brain.Event:2");
  utsname host{};
  uname(&host);
  // TensorBoard reads files in the order of their names, so a name that is taken moves on a second.
  for (auto second = static_cast<std::int64_t>(header.wall_time()); !file_; ++second) {
    const std::string name = text("events.out.tfevents.{}.{}{}", second, host.nodename, suffix_);
    try {
      file_.emplace(directory_ / name, /*overwrite=*/false);
    } catch (const Error& error) {
      if (error.code() != Code::kAlreadyExists) throw;
    }
  }
  file_->write(serialize(header));
}

}  // namespace flowstone
