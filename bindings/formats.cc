// Messages cross to Python serialised, because the two sides have separate protobuf runtimes.

#include "common.h"
#include "formats/buffered_records.h"
#include "formats/event_writer.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "graph/graph_def_export.h"

namespace flowstone::python {
namespace {

using namespace nb::literals;

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes as_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::bytes serialize_tensor(nb::handle array, nb::handle shape) {
  return building([&] {
    proto::TensorProto message;
    to_proto(tensor_from_array(array), to_shape(shape), message);
    return as_bytes(serialize(message));
  });
}

nb::object parse_tensor(const nb::bytes& serialized) {
  return building([&] {
    proto::TensorProto message;
    require(parse(view(serialized), message), "this is not a TensorProto");
    return to_array(from_proto(message));
  });
}

void bind_records(nb::module_& module) {
  nb::class_<RecordReader>(module, "RecordReader")
      .def(
          "__init__",
          [](RecordReader* self, const nb::bytes& path, const nb::bytes& compression) {
            new (self) RecordReader(view(path), compression_named(view(compression)));
          },
          "path"_a, "compression"_a = nb::bytes(""))
      .def("next", [](RecordReader& self) -> nb::object {
        const std::optional<std::string> record = self.next();
        return record ? nb::object(as_bytes(*record)) : nb::none();
      });
  using Writer = BufferedRecordWriter;
  nb::class_<Writer>(module, "RecordWriter")
      .def("__init__",
           [](Writer* self, const nb::bytes& path, const nb::bytes& compression, int level,
              int window_bits, int memory_level, int strategy) {
             new (self) Writer(view(path), compression_named(view(compression)),
                               {level, window_bits, memory_level, strategy});
           })
      .def("write", [](Writer& self, const nb::bytes& record) { self.write(view(record)); })
      .def("flush", &Writer::flush)
      .def("close", &Writer::close);
}

void bind_event_writer(nb::module_& module) {
  nb::class_<EventWriter>(module, "EventWriter")
      .def("__init__",
           [](EventWriter* self, const nb::bytes& directory, const nb::bytes& suffix) {
             new (self) EventWriter(view(directory), std::string(view(suffix)));
           })
      .def("add_summary", [](EventWriter& self, const nb::bytes& summary,
                             int64_t step) { self.add_summary(view(summary), step); })
      .def("add_graph", [](EventWriter& self, const nb::bytes& graph_def,
                           int64_t step) { self.add_graph(std::string(view(graph_def)), step); })
      .def("add_event",
           [](EventWriter& self, const nb::bytes& event) { self.add_event(view(event)); })
      .def("close", &EventWriter::close);
}

}  // namespace

void bind_formats(nb::module_& module) {
  module.def(
      "serialize_graph_def",
      [](const GraphHandle& graph, bool add_shapes) {
        return as_bytes(building([&] { return serialize_graph_def(*graph.graph, add_shapes); }));
      },
      "graph"_a, "add_shapes"_a);
  module.def("serialize_node_def", [](const NodeHandle& node) {
    return as_bytes(building([&] { return serialize_node_def(*node.node); }));
  });
  module.def("serialize_tensor", serialize_tensor);
  module.def("parse_tensor", parse_tensor);

  bind_event_writer(module);
  bind_records(module);
}

}  // namespace flowstone::python
