// Profiles, as plain tuples. See _profiling/records.py.

#include "common.h"
#include "runtime/trace.h"

namespace flowstone::python {
namespace {

nb::list from_values(const std::vector<Profile::Value>& values) {
  nb::list items;
  for (const Profile::Value& value : values)
    items.append(nb::make_tuple(static_cast<int>(value.dtype), from_shape(value.shape)));
  return items;
}

nb::tuple from_entry(const Profile::Entry& entry) {
  nb::list nodes;
  for (const Profile::Source& node : entry.nodes) {
    nb::list inputs;
    for (const std::string& input : node.inputs) inputs.append(to_str(input));
    nodes.append(nb::make_tuple(to_str(node.name), to_str(node.type), to_str(node.origin), inputs));
  }
  return nb::make_tuple(static_cast<int>(entry.activity), entry.is_map, entry.is_own_thread, nodes,
                        from_values(entry.inputs), from_values(entry.outputs), entry.calls,
                        entry.nanoseconds, entry.flops, entry.gpu);
}

nb::tuple contents_of(const Profile& profile) {
  const Profile::Contents contents = profile.contents();
  nb::list entries;
  for (const Profile::Entry& entry : contents.entries) entries.append(from_entry(entry));
  nb::list events;
  for (const Profile::Event& event : contents.events)
    events.append(nb::make_tuple(event.entry, event.thread, event.start, event.nanoseconds));
  return nb::make_tuple(entries, events, contents.dropped_events);
}

}  // namespace

void bind_profile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile").def(nb::init<std::size_t>()).def("contents", contents_of);
  module.def(
      "profile_process",
      [](nb::handle profile) {
        Trace::record_process(profile.is_none() ? nullptr : &nb::cast<Profile&>(profile));
        profile.inc_ref();  // daemon threads may be adding to it until the process ends
      },
      nb::arg("profile").none());
  module.def("profile_thread", Trace::record_thread, nb::arg("profile").none());
}

}  // namespace flowstone::python
