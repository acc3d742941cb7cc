#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace flowstone::python {

namespace nb = nanobind;

struct GraphHandle {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();

  // Both check their ids.
  Node& node(int64_t id) const;
  Output output(nb::handle endpoint) const;
};

struct NodeHandle {
  GraphHandle owner;
  Node* node;
};

// Arrays.
void import_numpy();
// Converts as numpy.asarray does. The tensor may borrow from `holder`, which is set if so.
Tensor borrow_tensor(nb::handle value, DType dtype, nb::object& holder);
Tensor tensor_from_array(nb::handle array);  // a copy, of the array's own dtype
nb::object to_array(Tensor tensor);          // shares memory with nothing
nb::object to_array_or_scalar(Tensor tensor);

// Shapes and attrs.
Shape to_shape(nb::handle dims);
nb::object from_shape(const Shape& shape);
std::string to_bytes(nb::handle bytes_or_str);
nb::str to_str(std::string_view text);  // bytes that are not UTF-8 are escaped
Attr to_attr(const Op& op, const std::string& name, nb::handle value);
nb::object from_attr(const Attr& attr);

// Raises the `tf.errors` exception for `error`.
[[noreturn]] void raise_op_error(const Error& error, nb::handle operation);

// Raises what a signal's handler raises. The caller holds the GIL.
inline void raise_from_signals() {
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
}

// While a graph is built, TensorFlow raises Python's own exceptions.
template <class Build>
auto building(Build build) {
  try {
    return build();
  } catch (const TypeError&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument && error.code() != Code::kNotFound) throw;
    PyErr_SetObject(error.code() == Code::kNotFound ? PyExc_LookupError : PyExc_ValueError,
                    to_str(error.what()).ptr());
    throw nb::python_error();
  }
}

// The interpreter ends a daemon thread that wants the GIL during shutdown by unwinding it, which
// C++ frames answer with an abort. Such a thread sleeps here instead.
void take_gil(FunctionRef<void()> take) noexcept;

// Calls Python from a kernel. A `tf.errors` exception becomes the engine's error of that code.
void in_python(FunctionRef<void()> call);

void bind_ops(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_session(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_py_func(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_formats(nb::module_& module);

}  // namespace flowstone::python
