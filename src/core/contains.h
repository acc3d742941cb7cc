#pragma once

#include <algorithm>

namespace flowstone {

// A linear search, for short lists of ids or axes.
template <class List, class T>
bool contains(const List& list, const T& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

}  // namespace flowstone
