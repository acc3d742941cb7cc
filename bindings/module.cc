#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "backend/cpu/simd_targets.h"
#include "common.h"
#include "core/out_of_memory.h"

namespace flowstone::python {
namespace {

void set_op_error(const Error& error, nb::handle operation) {
  const nb::object exception =
      nb::module_::import_("flowstone.errors")
          .attr("_from_engine")(static_cast<int>(error.code()), to_str(error.what()), operation);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void translate(const std::exception_ptr& raised, void* /*payload*/) {
  try {
    std::rethrow_exception(raised);
  } catch (const TypeError& error) {
    PyErr_SetObject(PyExc_TypeError, to_str(error.what()).ptr());
  } catch (const Error& error) {
    set_op_error(error, nb::none());
  } catch (const std::bad_alloc&) {
    set_op_error(lack_of_memory(), nb::none());
  }
}

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void raise_op_error(const Error& error, nb::handle operation) {
  set_op_error(error, operation);
  throw nb::python_error();
}

void take_gil(FunctionRef<void()> take) noexcept {
  try {
    take();
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace flowstone::python

NB_MODULE(_engine, module) {
  using namespace flowstone;
  using namespace flowstone::python;
  // The default graph lives until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  import_numpy();
  bind_ops(module);
  bind_graph(module);
  bind_devices(module);
  bind_session(module);
  bind_checkpoints(module);
  bind_profile(module);
  bind_py_func(module);
  bind_collectives(module);
  bind_formats(module);
  module.def("simd_targets", simd_targets);
  module.def(
      "use_simd_target",
      [](const std::optional<std::string>& name) { use_simd_target(name.value_or("")); },
      nb::arg("name").none());
}
