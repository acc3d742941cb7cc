#include "ops/text/feature_column.h"

#include <algorithm>

#include "ops/text/common.h"
#include "ops/text/example.h"

namespace flowstone {
namespace {

void read_exactly(std::string_view feature, Tensor& into, int64_t first, const Shape& shape,
                  int64_t size) {
  const int64_t count = read_feature(feature, into, first, size);
  require(count == size, "it has {} values, but the shape {} needs {}", count, shape, size);
}

void copy_at(const Tensor& from, Tensor& into, int64_t first) {
  copy_elements(from.dtype(), from.data(), into.data() + first * size_of(into.dtype()),
                from.size());
}

}  // namespace

FeatureColumn::FeatureColumn(std::string_view key, DType dtype,
                             std::span<const std::string_view> entries, bool has_steps, Batch batch)
    : key_(key), dtype_(dtype), entries_(entries), has_steps_(has_steps), batch_(batch) {
  if (!has_steps) return;
  for (const std::string_view list : entries) {
    const int64_t before = std::ssize(steps_);
    append_steps(list, steps_);
    lengths_.push_back(std::ssize(steps_) - before);
    longest_ = std::max(longest_, lengths_.back());
  }
}

std::array<Tensor, 3> FeatureColumn::sparse() const {
  const std::pair<int64_t, int64_t> counts = count_values();
  const int64_t total = counts.second;
  const Shape shape =
      batch_shape() + (has_steps_ ? Shape{longest_} : Shape()) + Shape{counts.first};
  Tensor indices(DType::kInt64, {total, shape.rank()});
  Tensor values(dtype_, {total});
  auto* index = indices.data<int64_t>();
  int64_t done = 0;
  for_each([&](std::string_view feature, Place place) {
    const int64_t count = read_feature(feature, values, done, total - done);
    done += count;
    for (int64_t i = 0; i < count; ++i) {
      if (batch_.is_batch) *index++ = place.example;
      if (has_steps_) *index++ = place.step;
      *index++ = i;
    }
  });
  return {indices, values,
          Tensor::of_ints(DType::kInt64, {shape.rank()}, {shape.begin(), shape.end()})};
}

std::array<Tensor, 2> FeatureColumn::ragged(DType splits_dtype) const {
  const int64_t total = count_values().second;
  Tensor values(dtype_, {total});
  std::vector<int64_t> splits = {0};
  for_each([&](std::string_view feature, Place /*place*/) {
    const int64_t done = splits.back();
    splits.push_back(done + read_feature(feature, values, done, total - done));
  });
  return {values, Tensor::of_ints(splits_dtype, {std::ssize(splits)}, splits)};
}

Tensor FeatureColumn::fixed(const Shape& shape, const Tensor& fallback) const {
  const int64_t size = shape.size();
  if (fallback.size() != 0 && fallback.size() != size)
    fail(Code::kInvalidArgument, "the default of feature {} has shape {}, not {}", excerpt(key_),
         fallback.shape(), shape);
  Tensor result(dtype_, batch_shape() + shape);
  for_each([&](std::string_view feature, Place place) {
    if (!feature.empty()) return read_exactly(feature, result, place.example * size, shape, size);
    require(fallback.size() == size, "it is missing and has no default");
    copy_at(fallback, result, place.example * size);
  });
  return result;
}

Tensor FeatureColumn::padded(const Shape& block, const Tensor& padding) const {
  if (padding.size() != 1)
    fail(Code::kInvalidArgument, "the padding of feature {} must be one value, but has shape {}",
         excerpt(key_), padding.shape());
  const int64_t stride = std::max<int64_t>(block.size(), 1);
  const int64_t blocks = count_values().first / stride;
  const int64_t size = blocks * block.size();
  Tensor result(dtype_, batch_shape() + Shape{blocks} + block);
  for_each([&](std::string_view feature, Place place) {
    const int64_t count = read_feature(feature, result, place.example * size, size);
    require(count % stride == 0 && count <= size,
            "its {} values do not divide into steps of shape {}", count, block);
    for (int64_t i = count; i < size; ++i) copy_at(padding, result, place.example * size + i);
  });
  return result;
}

Tensor FeatureColumn::sequences(const Shape& block, bool allow_missing) const {
  for (int64_t i = 0; i < std::ssize(entries_) && !allow_missing; ++i) {
    if (entries_[i].data() == nullptr)
      fail_at(i, -1, "it is missing, and allow_missing is not set");
  }
  const int64_t size = block.size();
  Tensor result = Tensor::zeros(dtype_, batch_shape() + Shape{longest_} + block);
  for_each([&](std::string_view feature, Place place) {
    read_exactly(feature, result, (place.example * longest_ + place.step) * size, block, size);
  });
  return result;
}

Tensor FeatureColumn::sequence_lengths() const {
  return Tensor::of_ints(DType::kInt64, batch_shape(), lengths_);
}

void FeatureColumn::for_each(FunctionRef<void(std::string_view, Place)> visit) const {
  const std::string_view* feature = features().data();
  Place place{};
  try {
    for (; place.example < std::ssize(entries_); ++place.example) {
      const int64_t length = has_steps_ ? lengths_[place.example] : 1;
      for (place.step = 0; place.step < length; ++place.step, ++feature) {
        const DType dtype = feature_dtype(*feature);
        const bool has_list = dtype != DType::kInvalid;
        require(dtype == dtype_ || !has_list, "it holds {}, not {}", dtype, dtype_);
        visit(has_list ? *feature : std::string_view(), place);
      }
    }
  } catch (const Error& error) {
    fail_at(place.example, has_steps_ ? place.step : -1, error.what());
  }
}

void FeatureColumn::fail_at(int64_t example, int64_t step, std::string_view problem) const {
  std::string place = step < 0 ? "" : text(" at step {}", step);
  if (example < std::ssize(batch_.names) && !batch_.names[example].empty()) {
    place += " of example " + excerpt(batch_.names[example]);
  } else if (batch_.is_batch) {
    place += text(" of example {}", example);
  }
  fail(Code::kInvalidArgument, "feature {}{}: {}", excerpt(key_), place, problem);
}

std::pair<int64_t, int64_t> FeatureColumn::count_values() const {
  Tensor nowhere(dtype_, {0});
  int64_t most = 0;
  int64_t total = 0;
  for_each([&](std::string_view feature, Place /*place*/) {
    const int64_t count = read_feature(feature, nowhere, 0, 0);
    most = std::max(most, count);
    total += count;
  });
  return {most, total};
}

Shape FeatureColumn::batch_shape() const {
  return batch_.is_batch ? Shape{std::ssize(entries_)} : Shape();
}

}  // namespace flowstone
