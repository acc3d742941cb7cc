#include "ops/text/table.h"

#include <mutex>

#include "ops/text/common.h"

namespace flowstone {
namespace {

std::string_view key_bytes(const Tensor& keys, int64_t i) {
  if (keys.dtype() == DType::kString) return keys.data<std::string>()[i];
  const std::size_t size = size_of(keys.dtype());
  return {keys.data<char>() + i * size, size};
}

// Rows are `width` elements long.
void copy_row(const Tensor& from, int64_t source, Tensor& to, int64_t target, int64_t width) {
  const int64_t bytes = width * static_cast<int64_t>(size_of(to.dtype()));
  copy_elements(to.dtype(), from.data() + source * bytes, to.data() + target * bytes, width);
}

Tensor with_rows(const Tensor& tensor, int64_t rows) {
  Tensor grown(tensor.dtype(), Shape{rows} + tensor.shape().slice(1));
  copy_elements(tensor.dtype(), tensor.data(), grown.data(), tensor.size());
  return grown;
}

}  // namespace

Table::Table(DType key_dtype, DType value_dtype, Shape value_shape, bool is_mutable)
    : key_dtype_(key_dtype),
      value_dtype_(value_dtype),
      value_shape_(std::move(value_shape)),
      is_mutable_(is_mutable),
      is_initialized_(is_mutable),
      keys_(key_dtype, {0}),
      values_(value_dtype, Shape{0} + value_shape_) {
  require(key_dtype == DType::kString || is_integer(key_dtype),
          "a table's keys must be strings or integers, not {}", key_dtype);
}

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return std::ssize(rows_);
}

Tensor Table::find(const Tensor& keys, const Tensor& fallback) const {
  check_keys(keys);
  require(fallback.dtype() == value_dtype_ && fallback.shape() == value_shape_,
          "the default must be {} of shape {}", value_dtype_, value_shape_);
  Tensor found(value_dtype_, keys.shape() + value_shape_);
  const int64_t width = value_shape_.size();
  const std::shared_lock lock(mutex_);
  require_initialized();
  for (int64_t i = 0, count = keys.size(); i < count; ++i) {
    const auto entry = rows_.find(key_bytes(keys, i));
    const bool is_known = entry != rows_.end();
    copy_row(is_known ? values_ : fallback, is_known ? entry->second : 0, found, i, width);
  }
  return found;
}

void Table::insert(const Tensor& keys, const Tensor& values) {
  require_mutable();
  check_entries(keys, values);
  const std::lock_guard lock(mutex_);
  put(keys, values);
}

void Table::remove(const Tensor& keys) {
  require_mutable();
  check_keys(keys);
  const std::lock_guard lock(mutex_);
  for (int64_t i = 0; i < keys.size(); ++i) {
    const auto entry = rows_.find(key_bytes(keys, i));
    if (entry == rows_.end()) continue;
    const int64_t row = entry->second;
    rows_.erase(entry);
    const int64_t last = std::ssize(rows_);
    if (row == last) continue;
    copy_row(keys_, last, keys_, row, 1);
    copy_row(values_, last, values_, row, value_shape_.size());
    rows_.find(key_bytes(keys_, row))->second = row;
  }
}

void Table::import(const Tensor& keys, const Tensor& values) {
  check_entries(keys, values);
  Table filled(key_dtype_, value_dtype_, value_shape_, is_mutable_);
  filled.put(keys, values);
  const std::lock_guard lock(mutex_);
  if (is_initialized_ && !is_mutable_) {
    if (has_same_entries(filled)) return;
    fail(Code::kFailedPrecondition, "the table is already initialized, with other contents");
  }
  rows_ = std::move(filled.rows_);
  keys_ = std::move(filled.keys_);
  values_ = std::move(filled.values_);
  is_initialized_ = true;
}

std::pair<Tensor, Tensor> Table::contents() const {
  const std::shared_lock lock(mutex_);
  require_initialized();
  return {keys_.rows(0, std::ssize(rows_)).clone(), values_.rows(0, std::ssize(rows_)).clone()};
}

void Table::check_keys(const Tensor& keys) const {
  require(keys.dtype() == key_dtype_, "the table's keys are {}, not {}", key_dtype_, keys.dtype());
}

void Table::check_entries(const Tensor& keys, const Tensor& values) const {
  check_keys(keys);
  const Shape shape = keys.shape() + value_shape_;
  require(values.dtype() == value_dtype_ && values.shape() == shape,
          "the values must be {} of shape {}, not {} of shape {}", value_dtype_, shape,
          values.dtype(), values.shape());
}

void Table::require_mutable() const {
  if (!is_mutable_) fail(Code::kUnimplemented, "only a MutableHashTable can be changed");
}

void Table::require_initialized() const {
  if (!is_initialized_)
    fail(Code::kFailedPrecondition, "Table not initialized. Run tf.tables_initializer() first");
}

void Table::put(const Tensor& keys, const Tensor& values) {
  const int64_t count = keys.size();
  const int64_t width = value_shape_.size();
  if (const int64_t needed = std::ssize(rows_) + count; needed > keys_.size()) {
    const int64_t capacity = std::max(needed, 2 * keys_.size());
    values_ = with_rows(values_, capacity);
    keys_ = with_rows(keys_, capacity);
    rows_.reserve(capacity);
  }
  for (int64_t i = 0; i < count; ++i) {
    const auto [entry, is_new] = rows_.emplace(key_bytes(keys, i), std::ssize(rows_));
    const int64_t row = entry->second;
    if (!is_new && !is_mutable_) {
      const Tensor before = values_.rows(row, row + 1);
      const Tensor now = values.reshaped({count}).rows(i, i + 1);
      if (!before.is_identical_to(now)) {
        fail(Code::kFailedPrecondition, "the key {} is listed twice, with the values {} and {}",
             excerpt(keys_.rows(row, row + 1).summarize(1)), excerpt(before.summarize(1)),
             excerpt(now.summarize(1)));
      }
    }
    copy_row(keys, i, keys_, row, 1);
    copy_row(values, i, values_, row, width);
  }
}

bool Table::has_same_entries(const Table& other) const {
  const int64_t count = std::ssize(rows_);
  return rows_ == other.rows_ &&
         values_.rows(0, count).is_identical_to(other.values_.rows(0, count));
}

}  // namespace flowstone
