#include "descriptors.h"

using namespace cuda_double;

namespace {

struct Average {
  Array x, y;
  std::vector<Window::Tap> taps;
  Sizes counts;

  Average(const Window& window, const Array& input, const Array& output) : x(input), y(output) {
    const std::size_t rank = window.dims.size() + 2;
    require(x.dims.size() == rank && y.dims.size() == rank, kBad, "the ranks differ");
    require(x.type == y.type, kBad, "the types differ");
    require(x.batch() == y.batch() && x.channels() == y.channels(), kBad,
            "the batches or the channels differ");
    for (std::size_t i = 0; i + 2 < rank; ++i) {
      require(window.padding[i] < window.dims[i], kUnsupported, "the padding covers a window");
    }
    // The output may be larger or smaller than the padding implies.
    taps = window.taps(x, y);
    counts.resize(y.positions());
    for (const Window::Tap& tap : taps) ++counts[tap.output];
    require(std::count(counts.begin(), counts.end(), 0) == 0, kBad, "a window misses the image");
  }

  // Calls `visit` with an element of the input, one of the output, and the size of the window.
  template <class Visit>
  void connect(const Visit& visit) const {
    const int64_t depth = x.channels(), inputs = x.positions(), outputs = y.positions();
    for (int64_t n = 0; n < x.batch(); ++n) {
      for (const Window::Tap& tap : taps) {
        for (int64_t c = 0; c < depth; ++c) {
          visit((n * inputs + tap.input) * depth + c, (n * outputs + tap.output) * depth + c,
                counts[tap.output]);
        }
      }
    }
  }
};

}  // namespace

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, const cudnnPoolingDescriptor_t poolingDesc,
                                  const void* alpha, const cudnnTensorDescriptor_t xDesc,
                                  const void* x, const void* beta,
                                  const cudnnTensorDescriptor_t yDesc, void* y) {
  return answer(__func__, [&, call = __func__] {
    require_handle(handle);
    const Average average(described(poolingDesc), described(xDesc), described(yDesc));
    require_device_memory({x, y});
    require(!overlap(x, xDesc->bytes(), y, yDesc->bytes()), kBad, "the result overlaps the input");
    handle->run(call, kFailed, [=, blend = xDesc->blend(alpha, beta)] {
      const Values xs = average.x.read(x);
      Values ys(average.y.size());
      average.connect([&](int64_t in, int64_t out, int count) { ys[out] += xs[in] / count; });
      average.y.write(y, ys, blend);
    });
  });
}

// An average needs neither x nor y, which may be null along with their descriptors.
cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, const cudnnPoolingDescriptor_t poolingDesc,
                                   const void* alpha, const cudnnTensorDescriptor_t yDesc,
                                   const void* y, const cudnnTensorDescriptor_t dyDesc,
                                   const void* dy, const cudnnTensorDescriptor_t xDesc,
                                   const void* x, const void* beta,
                                   const cudnnTensorDescriptor_t dxDesc, void* dx) {
  return answer(__func__, [&, call = __func__] {
    require_handle(handle);
    const Average average(described(poolingDesc), described(dxDesc), described(dyDesc));
    require((!xDesc || *xDesc == average.x) && (!yDesc || *yDesc == average.y), kBad,
            "an image and its gradient are described differently");
    require_device_memory({dx, dy, x ? x : dx, y ? y : dy});
    require(!overlap(dx, dxDesc->bytes(), dy, dyDesc->bytes()), kBad,
            "the result overlaps the input");
    handle->run(call, kFailed, [=, blend = dxDesc->blend(alpha, beta)] {
      const Values dys = average.y.read(dy);
      Values dxs(average.x.size());
      average.connect([&](int64_t in, int64_t out, int count) { dxs[in] += dys[out] / count; });
      average.x.write(dx, dxs, blend);
    });
  });
}
