// Lets a Python object be the collectives' transport.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "common.h"
#include "core/core_share.h"
#include "core/quotas.h"
#include "ops/collectives/transport.h"

namespace flowstone::python {
namespace {

nb::object view_of(std::span<const std::byte> bytes, int access) {
  static char nothing;
  char* start =
      bytes.empty() ? &nothing : const_cast<char*>(reinterpret_cast<const char*>(bytes.data()));
  PyObject* view = PyMemoryView_FromMemory(start, std::ssize(bytes), access);
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

class PythonTransport : public Transport {
 public:
  explicit PythonTransport(nb::handle object)
      : object_(object),
        rank_(nb::cast<int>(object.attr("rank"))),
        size_(nb::cast<int>(object.attr("size"))) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void announce(const std::string& description, int64_t number) override {
    in_python([&] { object_.attr("announce")(to_str(description), number); });
  }
  std::optional<Counts> hear() override {
    std::optional<Counts> numbers;
    in_python([&] { numbers = nb::cast<std::optional<Counts>>(object_.attr("hear")()); });
    return numbers;
  }
  void scatter(std::span<const std::byte> parts, const Counts& counts,
               std::span<std::byte> received) override {
    in_python([&] {
      object_.attr("scatter")(view_of(parts, PyBUF_READ), counts, view_of(received, PyBUF_WRITE));
    });
  }
  void gather(std::span<std::byte> parts, const Counts& counts) override {
    in_python([&] { object_.attr("gather")(view_of(parts, PyBUF_WRITE), counts); });
  }
  void broadcast(std::span<std::byte> bytes, int root) override {
    in_python([&] { object_.attr("broadcast")(view_of(bytes, PyBUF_WRITE), root); });
  }
  void abandon() override {
    in_python([&] {
      if (PyObject_SetAttrString(object_.ptr(), "is_abandoned", Py_True) != 0) PyErr_Clear();
    });
  }

 private:
  nb::handle object_;
  int rank_;
  int size_;
};

}  // namespace

void bind_collectives(nb::module_& module) {
  module.def("set_transport", [](nb::object object) {
    // Never released: the interpreter may be gone by then.
    auto transport = std::make_shared<PythonTransport>(object.release());
    const nb::gil_scoped_release released;
    set_transport(std::move(transport));
  });
  module.def("cpu_quota", [] { return cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"); });
  module.def("set_core_share", set_core_share);
}

}  // namespace flowstone::python
