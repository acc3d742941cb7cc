#include "ops/text/example.h"

#include <algorithm>
#include <cstring>

#include "ops/text/common.h"

namespace flowstone {
namespace {

[[noreturn]] void fail_as_malformed() {
  fail(Code::kInvalidArgument, "the bytes are not a well-formed message");
}

std::uint64_t take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < 10 && i < bytes.size(); ++i) {
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    value |= std::uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  fail_as_malformed();
}

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Steps through the fields of a message.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next() {
    if (rest_.empty()) return false;
    tag_ = take_varint(rest_);
    if (number() == 0) fail_as_malformed();
    const std::uint64_t length = take_length();
    if (length > rest_.size()) fail_as_malformed();
    bytes_ = {rest_.data(), length};
    rest_.remove_prefix(length);
    return true;
  }

  std::uint64_t number() const { return tag_ >> 3; }
  bool is(std::uint64_t field, WireType type = kDelimited) const {
    return tag_ == (field << 3 | type);
  }
  std::string_view bytes() const { return bytes_; }

 private:
  std::uint64_t take_length() {
    switch (tag_ & 7) {
      case kDelimited:
        return take_varint(rest_);
      case kFixed32:
        return 4;
      case kFixed64:
        return 8;
      case kVarint: {
        std::string_view after = rest_;
        take_varint(after);
        return rest_.size() - after.size();
      }
      default:
        fail_as_malformed();
    }
  }

  std::string_view rest_;
  std::string_view bytes_;
  std::uint64_t tag_ = 0;
};

DType list_dtype(const Fields& field) {
  if (field.is(1)) return DType::kString;
  if (field.is(2)) return DType::kFloat32;
  return field.is(3) ? DType::kInt64 : DType::kInvalid;
}

// Numbers come packed into one field, or each in its own. Gives `count` plus the list's length.
int64_t read_list(std::string_view list, Tensor& into, int64_t first, int64_t limit,
                  int64_t count) {
  for (Fields field(list); field.next();) {
    if (field.number() != 1) continue;
    std::string_view bytes = field.bytes();
    if (into.dtype() == DType::kString) {
      if (!field.is(1)) fail_as_malformed();
      if (count < limit) into.data<std::string>()[first + count] = bytes;
      ++count;
    } else if (into.dtype() == DType::kFloat32) {
      if ((!field.is(1) && !field.is(1, kFixed32)) || bytes.size() % sizeof(float) != 0)
        fail_as_malformed();
      const auto length = static_cast<int64_t>(bytes.size() / sizeof(float));
      if (const int64_t kept = std::min(length, limit - count); kept > 0)
        std::memcpy(into.data<float>() + first + count, bytes.data(), kept * sizeof(float));
      count += length;
    } else {
      if (!field.is(1) && !field.is(1, kVarint)) fail_as_malformed();
      for (; !bytes.empty(); ++count) {
        const auto value = static_cast<int64_t>(take_varint(bytes));
        if (count < limit) into.data<int64_t>()[first + count] = value;
      }
    }
  }
  return count;
}

// Calls visit(key, value) for each entry of one of a message's maps.
template <class Visit>
void for_each_entry(std::string_view message, FeatureMap map, Visit visit) {
  for (Fields outer(message); outer.next();) {
    if (!outer.is(static_cast<int>(map))) continue;
    for (Fields entry(outer.bytes()); entry.next();) {
      if (!entry.is(1)) continue;
      std::string_view key;
      std::string_view value = entry.bytes().substr(0, 0);
      for (Fields part(entry.bytes()); part.next();) {
        if (part.is(1)) key = part.bytes();
        if (part.is(2)) value = part.bytes();
      }
      visit(key, value);
    }
  }
}

}  // namespace

FeatureIndex::FeatureIndex(std::span<const std::string> messages, FeatureMap map,
                           std::span<const std::string_view> keys)
    : batch_(messages.size()), entries_(keys.size() * batch_) {
  using Key = std::pair<std::string_view, std::size_t>;
  std::vector<Key> sorted;
  sorted.reserve(keys.size());
  for (const std::string_view key : keys) sorted.emplace_back(key, sorted.size());
  std::sort(sorted.begin(), sorted.end());
  for (std::size_t i = 0; i < batch_; ++i) {
    try {
      // Of several entries with one key the last counts, as when messages are merged.
      for_each_entry(messages[i], map, [&](std::string_view key, std::string_view value) {
        auto found = std::lower_bound(sorted.begin(), sorted.end(), Key(key, 0));
        for (; found != sorted.end() && found->first == key; ++found)
          entries_[found->second * batch_ + i] = value;
      });
    } catch (const Error&) {
      fail(Code::kInvalidArgument, "input {} is not a serialised Example: {}", i,
           excerpt(messages[i]));
    }
  }
}

void append_steps(std::string_view feature_list, std::vector<std::string_view>& features) {
  for (Fields field(feature_list); field.next();) {
    if (field.is(1)) features.push_back(field.bytes());
  }
}

DType feature_dtype(std::string_view feature) {
  DType dtype = DType::kInvalid;
  for (Fields field(feature); field.next();) {
    const DType next = list_dtype(field);
    if (next == DType::kInvalid) continue;
    require(dtype == DType::kInvalid || dtype == next, "it holds lists of two types");
    dtype = next;
  }
  return dtype;
}

int64_t read_feature(std::string_view feature, Tensor& into, int64_t first, int64_t limit) {
  int64_t count = 0;
  for (Fields field(feature); field.next();) {
    if (list_dtype(field) == into.dtype())
      count = read_list(field.bytes(), into, first, limit, count);
  }
  return count;
}

}  // namespace flowstone
