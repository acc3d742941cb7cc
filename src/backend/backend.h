#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "backend/scalar_program.h"
#include "core/tensor.h"

namespace flowstone {

// A strided window on a tensor's elements. Strides count elements and may be zero or negative.
struct View {
  View(const Tensor& tensor)  // the whole of it
      : data(tensor.address()),
        device(tensor.device()),
        dtype(tensor.dtype()),
        dims(tensor.shape().dims()),
        strides(strides_of(tensor.shape())) {}

  // Keeps `count` positions of `axis`: start, start + step, ...
  View& narrow(int axis, int64_t start, int64_t count, int64_t step = 1) {
    if (count > 0) data += start * strides[axis] * static_cast<int64_t>(size_of(dtype));
    dims[axis] = count;
    if (count > 1) strides[axis] *= step;
    return *this;
  }

  std::byte* data;
  Device* device;  // in whose memory; null is the host
  DType dtype;
  Dims dims;
  Dims strides;
};

class CompiledMap {
 public:
  virtual ~CompiledMap() = default;
  // The outputs have one shape, to which the inputs broadcast. An output may be the very memory
  // of an input of that shape; every result is computed from the old values. Thread-safe.
  virtual void run(std::span<const Tensor* const> inputs,
                   std::span<Tensor* const> outputs) const = 0;
};

// How values meet in a reduction, a scan or a scatter. On bool, kMin is "all" and kMax is "any".
// kReplace, kSub and kDiv are for scatters only, kMean for reductions only.
enum class Combine { kSum, kProd, kMin, kMax, kMean, kReplace, kSub, kDiv };

// A window that slides over depth, height and width. Fewer axes leave the first ones as they are.
// Padding after an axis follows from the output's size.
struct Window {
  std::array<int64_t, 3> size = {1, 1, 1};
  std::array<int64_t, 3> stride = {1, 1, 1};
  std::array<int64_t, 3> dilation = {1, 1, 1};
  std::array<int64_t, 3> pad_before = {0, 0, 0};
};

// What is done to each element of a float32 or float64 product before it is stored, in this order.
// Each step is optional, and gives the bits that a map would.
struct Epilogue {
  // These three hold a number for each position of the last axis.
  const Tensor* shift = nullptr;  // subtracted
  const Tensor* scale = nullptr;
  const Tensor* bias = nullptr;
  const Tensor* addend = nullptr;  // as large as the result, and perhaps its very memory
  bool rectifies = false;          // as Relu does
  const Tensor* gate = nullptr;    // as large as the result, which is masked as ReluGrad does

  bool operator==(const Epilogue&) const = default;
};

enum class Pooling { kMax, kAverage };  // padding counts in neither

enum class Distribution { kUniform, kNormal, kTruncatedNormal, kBits };

// A place in a Philox-4x32-10 stream.
struct RandomStream {
  std::uint64_t key = 0;
  std::uint64_t counter_low = 0;
  std::uint64_t counter_high = 0;
};

// A position between two pixels of an axis.
struct Between {
  int64_t first;
  int64_t second;
  float way;
};

// The operands of a batch normalisation in training, all float32. The channels are the last axis
// of x, and the others have a number for each.
struct BatchNorm {
  const Tensor& x;
  const Tensor& scale;
  float epsilon;
};

// An error that a device found after its primitive had returned.
struct LateError {
  int check;  // its place among the unsettled ones
  Error error;
};

// The primitives that ops lower to. Callers check shapes and allocate outputs; any tensor may be
// empty. Arithmetic takes every real dtype that makes sense, and computes the narrow ones in a
// wider type. No result depends on the number of threads. What a back end does not override, it
// declines with Unimplemented.
class Backend {
 public:
  virtual ~Backend() = default;

  // Where outputs belong; null is the host, whose back end takes nothing else. A device's takes
  // inputs from anywhere, and only queues its work.
  Device* device() const { return device_; }
  // Starts the queued work, without waiting.
  virtual void submit() const {}
  // Starts it and waits for it.
  virtual void wait() const {}
  // A device cannot raise an error about values that only it has, such as a bad index. It goes on
  // within bounds, and leaves a check for the calling thread to settle before a result is used.
  virtual int unsettled_checks() const { return 0; }
  virtual std::optional<LateError> settle_checks() const { return std::nullopt; }
  // Leaves a check whose error an op words itself: if one of the int32 or int64 `values` is outside
  // [low, limit), settling it calls `complain`, which throws.
  virtual void check_range(const Tensor& values, int64_t low, int64_t limit,
                           const std::function<void()>& complain) const;

  virtual std::unique_ptr<CompiledMap> compile(const ScalarProgram& program) const;

  // Equal dims and any dtype, strings included. The views do not overlap.
  virtual void copy(const View& from, const View& to) const;

  // Over `axes`, which are ascending and distinct. `out` may have any shape of the right size.
  virtual void reduce(Combine how, const Tensor& x, const Dims& axes, Tensor& out) const;
  // The first position of the least (kMin) or greatest (kMax) value, as int32 or int64.
  virtual void arg_reduce(Combine how, const Tensor& x, int axis, Tensor& out) const;
  virtual void scan(Combine how, const Tensor& x, int axis, bool exclusive, bool reverse,
                    Tensor& out) const;

  // For each position of the last axis, over all others: the mean and the biased variance.
  virtual void moments(const Tensor& x, Tensor& mean, Tensor& variance) const;
  // Likewise the sums of dy and of dy * (x - mean).
  virtual void centered_sums(const Tensor& dy, const Tensor& x, const Tensor& mean, Tensor& sum,
                             Tensor& weighted_sum) const;

  // The greatest values along the last axis, as many as `values` has room for, in descending
  // order, and their int32 positions. Of equal values the earlier comes first.
  virtual void top_k(const Tensor& x, Tensor& values, Tensor& positions) const;

  // out[a, i, b] = x[a, indices[i], b], where a and b stand for the axes around `axis`. Any dtype.
  // An index outside the axis is an InvalidArgument that quotes it.
  virtual void gather(const Tensor& x, int axis, const Tensor& indices, Tensor& out) const;
  // target[indices[i], b] = how(target[indices[i], b], updates[i, b]), in the order of i. A scalar
  // `updates` serves for all. Indices are checked as in gather, before anything is written.
  virtual void scatter(Combine how, const Tensor& indices, const Tensor& updates,
                       Tensor& target) const;

  // Over the last two axes. The axes before them broadcast.
  virtual void matmul(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
                      Tensor& out, const Epilogue& epilogue) const;

  // Images are [batch, depth, height, width, channels], and filters [depth, height, width,
  // channels in, channels out]. A filter with fewer channels in than x convolves equal groups of
  // channels apart; with one, that is a depthwise convolution.
  virtual void convolve(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y,
                        const Epilogue& epilogue) const;
  virtual void convolve_input_gradient(const Window& window, const Tensor& filter, const Tensor& dy,
                                       Tensor& dx, const Epilogue& epilogue) const;
  virtual void convolve_filter_gradient(const Window& window, const Tensor& x, const Tensor& dy,
                                        Tensor& dfilter) const;

  virtual void pool(Pooling how, const Window& window, const Tensor& x, Tensor& y) const;
  // kMax sends each dy to the first greatest x of its window. kAverage does not look at x.
  virtual void pool_gradient(Pooling how, const Window& window, const Tensor& x, const Tensor& dy,
                             Tensor& dx, const Epilogue& epilogue) const;

  // False if the back end has no primitive for these, and they are to be composed of others. The
  // variance is the biased one.
  virtual bool batch_norm(const BatchNorm& norm, const Tensor& offset, Tensor& y, Tensor& mean,
                          Tensor& variance) const;
  virtual bool batch_norm_gradient(const BatchNorm& norm, const Tensor& mean,
                                   const Tensor& variance, const Tensor& dy, Tensor& dx,
                                   Tensor& dscale, Tensor& doffset) const;

  // out[r, :] = the sum of weights[i] * x[columns[i], :] over the i with rows[i] == r, in the order
  // of i. The tensors are all float32, float64 or int64; without weights, each is 1. The caller has
  // checked the indices.
  virtual void sparse_product(std::span<const int64_t> rows, std::span<const int64_t> columns,
                              const Tensor& weights, const Tensor& x, Tensor& out) const;

  // Interpolates uint8 or float32 `images` [batch, height, width, channels] along the width and
  // then the height, into float32 `out`. The caller has checked the positions.
  virtual void resize_bilinear(const Tensor& images, std::span<const Between> rows,
                               std::span<const Between> columns, Tensor& out) const;

  // Over the last axis.
  virtual void softmax(const Tensor& x, bool logarithm, Tensor& out) const;

  // The numbers that TensorFlow draws from this place. kBits fills int32 or int64 with raw words.
  virtual void random(Distribution distribution, RandomStream stream, Tensor& out) const;

 protected:
  explicit Backend(Device* device = nullptr) : device_(device) {}

 private:
  Device* device_;
};

const Backend& cpu_backend();

}  // namespace flowstone
