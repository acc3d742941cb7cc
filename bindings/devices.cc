// The GPUs of the process.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "backend/cuda/cuda.h"
#include "common.h"

namespace flowstone::python {
namespace {

nb::dict describe_gpu(int index) {
  const cuda::GpuInfo& info = cuda::gpu_info(index);
  nb::dict fields;
  fields["name"] = info.name;
  fields["pci_bus_id"] = info.pci_bus_id;
  fields["memory"] = info.memory;
  fields["memory_limit"] = cuda::memory_limit(index);
  fields["capability"] = nb::make_tuple(info.major, info.minor);
  return fields;
}

nb::dict count_work(int index) {
  const cuda::GpuCounters counters = cuda::gpu_counters(index);
  nb::dict fields;
  fields["launches"] = counters.launches;
  fields["uploads"] = counters.uploads;
  fields["downloads"] = counters.downloads;
  fields["waits"] = counters.waits;
  fields["graph_replays"] = counters.graph_replays;
  fields["detours"] = counters.detours;
  fields["compilations"] = counters.compilations;
  fields["bytes_in_use"] = counters.bytes_in_use;
  fields["peak_bytes_in_use"] = counters.peak_bytes_in_use;
  fields["bytes_reserved"] = counters.bytes_reserved;
  return fields;
}

std::vector<std::string> library_folders() {
  const nb::gil_scoped_acquire gil;
  const nb::module_ devices = nb::module_::import_("flowstone._framework.devices");
  return nb::cast<std::vector<std::string>>(devices.attr("library_folders")());
}

}  // namespace

void bind_devices(nb::module_& module) {
  cuda::set_library_folders(library_folders);
  module.def("gpu_count", cuda::gpu_count);
  module.def("why_no_gpu", cuda::why_no_gpu);
  module.def("gpu_info", describe_gpu);
  module.def("gpu_counters", count_work);
  module.def("set_gpu_memory_limit", cuda::set_memory_limit);
}

}  // namespace flowstone::python
