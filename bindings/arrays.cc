// Between tensors and NumPy's arrays.

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include "common.h"
// Python.h must come first.
#include <numpy/arrayobject.h>

#include <array>

namespace flowstone::python {
namespace {

// Smaller results are copied, which is cheaper than a capsule.
constexpr std::size_t kSmallestHandedOver = 16 << 10;

constexpr std::array<std::pair<DType, int>, 15> kNumpyTypes = {{
    {DType::kFloat32, NPY_FLOAT32},
    {DType::kFloat64, NPY_FLOAT64},
    {DType::kInt32, NPY_INT32},
    {DType::kInt64, NPY_INT64},
    {DType::kBool, NPY_BOOL},
    {DType::kString, NPY_OBJECT},
    {DType::kUInt8, NPY_UINT8},
    {DType::kInt8, NPY_INT8},
    {DType::kInt16, NPY_INT16},
    {DType::kUInt16, NPY_UINT16},
    {DType::kUInt32, NPY_UINT32},
    {DType::kUInt64, NPY_UINT64},
    {DType::kFloat16, NPY_FLOAT16},
    {DType::kComplex64, NPY_COMPLEX64},
    {DType::kComplex128, NPY_COMPLEX128},
}};

int numpy_type(DType dtype) {
  for (const auto& [ours, theirs] : kNumpyTypes) {
    if (ours == dtype) return theirs;
  }
  fail(Code::kUnimplemented, "NumPy has no type for {} tensors; cast them first", dtype);
}

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

Tensor borrow_tensor(nb::handle value, DType dtype, nb::object& holder) {
  const int type = numpy_type(dtype);
  if (dtype == DType::kFloat32 && PyFloat_Check(value.ptr())) {
    return Tensor::scalar(static_cast<float>(PyFloat_AS_DOUBLE(value.ptr())));
  }
  if (PyArray_CheckExact(value.ptr()) && PyArray_TYPE(as_array(value)) == type &&
      PyArray_ISCARRAY_RO(as_array(value))) {
    holder = nb::borrow(value);
  } else {
    holder = checked(PyArray_FromAny(value.ptr(), PyArray_DescrFromType(type), 0, 0,
                                     NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST, nullptr));
  }
  PyArrayObject* array = as_array(holder);
  Shape shape;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    shape.dims().push_back(PyArray_DIM(array, axis));
  if (dtype != DType::kString) return Tensor::borrow(dtype, std::move(shape), PyArray_DATA(array));

  Tensor strings(dtype, shape);
  auto* const* items = static_cast<PyObject* const*>(PyArray_DATA(array));
  for (std::string& element : strings.elements<std::string>()) element = to_bytes(*items++);
  return strings;
}

Tensor tensor_from_array(nb::handle array) {
  if (!PyArray_Check(array.ptr())) throw TypeError("a tensor must be given as a NumPy array");
  const int type = PyArray_TYPE(as_array(array));
  const bool is_text = type == NPY_STRING || type == NPY_UNICODE;
  for (const auto& [ours, theirs] : kNumpyTypes) {
    if (is_text ? ours != DType::kString : PyArray_EquivTypenums(type, theirs) == 0) continue;
    nb::object holder;
    return borrow_tensor(array, ours, holder).retained();
  }
  throw TypeError(text("no tensor can hold {}", nb::repr(array.attr("dtype")).c_str()));
}

nb::object to_array(Tensor tensor) {
  const int type = numpy_type(tensor.dtype());
  SmallVector<npy_intp, 6> dims;
  for (int64_t dim : tensor.shape()) dims.push_back(dim);
  if (is_plain(tensor.dtype()) && tensor.claim() && tensor.bytes() >= kSmallestHandedOver) {
    nb::object array =
        checked(PyArray_SimpleNewFromData(tensor.rank(), dims.data(), type, tensor.data()));
    nb::capsule owner(new Tensor(std::move(tensor)),
                      [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
    return array;
  }
  nb::object array = checked(PyArray_SimpleNew(tensor.rank(), dims.data(), type));
  if (is_plain(tensor.dtype())) {
    copy_elements(tensor.dtype(), tensor.data(), PyArray_DATA(as_array(array)), tensor.size());
    return array;
  }
  auto** items = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& element : tensor.elements<std::string>()) {
    Py_XDECREF(std::exchange(*items++, nb::bytes(element.data(), element.size()).release().ptr()));
  }
  return array;
}

nb::object to_array_or_scalar(Tensor tensor) {
  if (tensor.rank() > 0) return to_array(std::move(tensor));
  if (tensor.dtype() == DType::kString) {
    const std::string& value = *tensor.data<std::string>();
    return nb::bytes(value.data(), value.size());
  }
  const nb::object type =
      nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(numpy_type(tensor.dtype()))));
  return checked(
      PyArray_Scalar(tensor.data(), reinterpret_cast<PyArray_Descr*>(type.ptr()), nullptr));
}

}  // namespace flowstone::python
