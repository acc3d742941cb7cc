#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "core/shape.h"

namespace flowstone {

// The numbers are TensorFlow's error codes.
enum class Code {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
};

class Error : public std::exception {
 public:
  Error(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  Code code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // The id of the node at fault, or -1.
  int node() const { return node_; }

  // Only the first call counts: the innermost node is the one at fault.
  void blame(int node, std::string_view description);

 private:
  Code code_;
  std::string message_;
  int node_ = -1;
};

// A node was given inputs or attrs of the wrong type.
class TypeError : public Error {
 public:
  explicit TypeError(std::string message) : Error(Code::kInvalidArgument, std::move(message)) {}
};

namespace detail {

template <class T>
const T& printable(const T& value) {
  return value;
}
inline std::string_view printable(DType dtype) { return name_of(dtype); }
inline std::string printable(const Shape& shape) { return shape.to_string(); }
std::string printable(const Dims& dims);

}  // namespace detail

// fmt::format, which also prints a DType, a Shape and Dims.
template <class... Args>
std::string text(std::string_view format, const Args&... args) {
  return fmt::vformat(format, fmt::make_format_args(detail::printable(args)...));
}

[[noreturn]] void throw_error(Code code, std::string message);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, std::string_view format,
                                                 const Args&... args) {
  throw_error(code, text(format, args...));
}

// Throws InvalidArgument unless `condition` holds.
template <class... Args>
void require(bool condition, std::string_view format, const Args&... args) {
  if (!condition) fail(Code::kInvalidArgument, format, args...);
}

}  // namespace flowstone
