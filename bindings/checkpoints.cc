// Paths and names cross as bytes, which need not be UTF-8.

#include "common.h"
#include "formats/checkpoint.h"
#include "formats/checkpoint_state.h"
#include "formats/file.h"

namespace flowstone::python {
namespace {

nb::bytes as_bytes(const std::string& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::dict list_entries(const CheckpointReader& reader) {
  nb::dict entries;
  for (const auto& [name, entry] : reader.entries()) {
    entries[as_bytes(name)] =
        nb::make_tuple(static_cast<int>(entry.dtype), from_shape(entry.shape));
  }
  return entries;
}

nb::object read_state(nb::handle directory, nb::handle name) {
  const auto state = read_checkpoint_state(to_bytes(directory), to_bytes(name));
  if (!state) return nb::none();
  nb::list all;
  for (const std::string& path : state->all) all.append(as_bytes(path));
  nb::list timestamps;
  for (const double time : state->timestamps) timestamps.append(time);
  return nb::make_tuple(as_bytes(state->latest), all, timestamps, state->last_preserved_timestamp);
}

void write_state(nb::handle file, nb::handle latest, const nb::list& all,
                 const nb::list& timestamps, double last_preserved) {
  CheckpointState state{.latest = to_bytes(latest), .last_preserved_timestamp = last_preserved};
  for (const nb::handle path : all) state.all.push_back(to_bytes(path));
  for (const nb::handle time : timestamps) state.timestamps.push_back(nb::cast<double>(time));
  write_checkpoint_state(to_bytes(file), state, raise_from_signals);
}

}  // namespace

void bind_checkpoints(nb::module_& module) {
  nb::class_<CheckpointReader>(module, "CheckpointReader")
      .def("__init__", [](CheckpointReader* self,
                          nb::handle prefix) { new (self) CheckpointReader(to_bytes(prefix)); })
      .def("entries", list_entries)
      .def("read", [](const CheckpointReader& self, nb::handle name) {
        return to_array_or_scalar(self.read(to_bytes(name)));
      });
  module.def("checkpoint_tables", [](nb::handle prefix) {
    nb::list tables;
    for (const auto& table : checkpoint_tables(to_bytes(prefix))) tables.append(as_bytes(table));
    return tables;
  });
  module.def("remove_checkpoint", [](nb::handle prefix) { remove_checkpoint(to_bytes(prefix)); });
  module.def("write_atomically", [](nb::handle path, const nb::bytes& content) {
    write_atomically(to_bytes(path), {content.c_str(), content.size()}, raise_from_signals);
  });
  module.def("sync_path", [](nb::handle path) { sync_path(to_bytes(path)); });
  module.def("read_checkpoint_state", read_state);
  module.def("write_checkpoint_state", write_state);
  module.def("latest_checkpoint", [](nb::handle directory, nb::handle name) -> nb::object {
    const auto prefix = latest_checkpoint(to_bytes(directory), to_bytes(name));
    return prefix ? nb::object(as_bytes(*prefix)) : nb::none();
  });
}

}  // namespace flowstone::python
