#pragma once

// Fields of file headers, read and written on a little-endian machine.

#include <cstring>
#include <string>
#include <string_view>

#include "core/error.h"

namespace flowstone {

template <class T>
T field_at(std::string_view bytes, std::size_t offset) {
  require(offset + sizeof(T) <= bytes.size(), "The file is cut short: it ends after {} bytes",
          bytes.size());
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <class T>
void append_field(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace flowstone
