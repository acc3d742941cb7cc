#include "formats/tensor_slice.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>

namespace flowstone {
namespace {

// Keys spell numbers so that their bytes sort as their values do.

void append_count(std::string& key, std::uint64_t value) {
  const int size = static_cast<int>(std::bit_width(value) + 7) / 8;
  key.push_back(static_cast<char>(size));
  for (int i = size - 1; i >= 0; --i) key.push_back(static_cast<char>(value >> (8 * i)));
}

// n bytes start with n ones and a zero.
void append_extent(std::string& key, int64_t extent) {
  if (extent == TensorSlice::kAll) return key.push_back('\x7f');
  const auto value = static_cast<std::uint64_t>(extent);
  const int size = static_cast<int>(std::bit_width(value)) / 7 + 1;
  for (int i = 0; i < size; ++i) {
    const int shift = 8 * (size - 1 - i);
    const unsigned ones = 0xff00U >> std::clamp(size - 8 * i, 0, 8);
    key.push_back(static_cast<char>((shift < 64 ? value >> shift : 0) | ones));
  }
}

}  // namespace

TensorSlice TensorSlice::all_of(const Shape& whole) {
  TensorSlice slice{whole};
  for (int axis = 0; axis < whole.rank(); ++axis) {
    slice.starts.push_back(0);
    slice.lengths.push_back(kAll);
  }
  return slice;
}

TensorSlice TensorSlice::parse(std::string_view spec) {
  std::string_view rest = spec;
  const auto expect = [&](bool condition) {
    require(condition, "'{}' is not a shape and a slice within it, such as '4 2 0,2:-'", spec);
  };
  const auto skip = [&](char mark) {
    const bool is_next = rest.starts_with(mark);
    if (is_next) rest.remove_prefix(1);
    return is_next;
  };
  const auto number = [&] {
    int64_t value = -1;
    const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), value).ptr;
    expect(value >= 0);
    rest.remove_prefix(end - rest.data());
    return value;
  };
  TensorSlice slice;
  while (rest.find(' ') != std::string_view::npos) {
    slice.whole.dims().push_back(number());
    expect(skip(' '));
  }
  do {
    const bool is_all = skip('-');
    slice.starts.push_back(is_all ? 0 : number());
    expect(is_all || skip(','));
    slice.lengths.push_back(is_all ? kAll : number());
  } while (skip(':'));
  expect(rest.empty() && slice.is_valid());
  return slice;
}

bool TensorSlice::is_valid() const {
  if (static_cast<int>(starts.size()) != whole.rank()) return false;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t length = lengths[axis] == kAll ? whole[axis] : lengths[axis];
    if (starts[axis] < 0 || length < 0 || length > whole[axis] - starts[axis]) return false;
  }
  return true;
}

Shape TensorSlice::shape() const {
  Shape sizes = whole;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (lengths[axis] != kAll) sizes[axis] = lengths[axis];
  }
  return sizes;
}

std::string TensorSlice::key(std::string_view name) const {
  std::string bytes(1, '\0');
  for (const char c : name) {
    bytes.push_back(c);
    if (c == '\0' || c == '\xff') bytes.push_back(static_cast<char>(~c));
  }
  bytes.append({'\0', '\1'});
  append_count(bytes, whole.rank());
  for (int axis = 0; axis < whole.rank(); ++axis) {
    append_extent(bytes, starts[axis]);
    append_extent(bytes, lengths[axis]);
  }
  return bytes;
}

TensorSlice intersection(const TensorSlice& a, const TensorSlice& b) {
  const Shape a_sizes = a.shape();
  const Shape b_sizes = b.shape();
  TensorSlice common = a;
  for (int axis = 0; axis < a.whole.rank(); ++axis) {
    const int64_t end = std::min(a.starts[axis] + a_sizes[axis], b.starts[axis] + b_sizes[axis]);
    common.starts[axis] = std::max(a.starts[axis], b.starts[axis]);
    common.lengths[axis] = std::max<int64_t>(end - common.starts[axis], 0);
  }
  return common;
}

bool any_overlap(std::vector<const TensorSlice*> slices) {
  std::erase_if(slices, [](const TensorSlice* slice) { return slice->shape().size() == 0; });
  if (slices.size() < 2) return false;
  if (slices[0]->whole.rank() == 0) return true;
  // Along the axis that is cut most finely, each meets the fewest others.
  int axis = 0;
  std::size_t most_cuts = 0;
  for (int each = 0; each < slices[0]->whole.rank(); ++each) {
    std::set<int64_t> cuts;
    for (const TensorSlice* slice : slices) cuts.insert(slice->starts[each]);
    if (cuts.size() > most_cuts) axis = each;
    most_cuts = std::max(most_cuts, cuts.size());
  }
  std::sort(slices.begin(), slices.end(), [&](const TensorSlice* a, const TensorSlice* b) {
    return a->starts[axis] < b->starts[axis];
  });
  for (auto a = slices.begin(); a != slices.end(); ++a) {
    const int64_t end = (*a)->starts[axis] + (*a)->shape()[axis];
    for (auto b = a + 1; b != slices.end() && (*b)->starts[axis] < end; ++b) {
      if (intersection(**a, **b).shape().size() > 0) return true;
    }
  }
  return false;
}

void copy_intersection(const TensorSlice& from, const Tensor& source, const TensorSlice& to,
                       Tensor& target) {
  const TensorSlice common = intersection(from, to);
  const int64_t count = common.shape().size();
  const int64_t row = source.rank() == 0 ? 1 : common.lengths[source.rank() - 1];
  const Dims source_strides = strides_of(source.shape());
  const Dims target_strides = strides_of(target.shape());
  const auto width = static_cast<int64_t>(size_of(source.dtype()));
  for (int64_t first = 0; first < count; first += row) {
    int64_t source_at = 0;
    int64_t target_at = 0;
    int64_t rest = first;
    for (int axis = source.rank() - 1; axis >= 0; --axis) {
      const int64_t index = common.starts[axis] + rest % common.lengths[axis];
      rest /= common.lengths[axis];
      source_at += (index - from.starts[axis]) * source_strides[axis];
      target_at += (index - to.starts[axis]) * target_strides[axis];
    }
    copy_elements(source.dtype(), source.data() + source_at * width,
                  target.data() + target_at * width, row);
  }
}

}  // namespace flowstone
