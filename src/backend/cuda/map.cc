// The map primitive. It compiles a kernel for each way in which its inputs come, on first use.

#include <algorithm>
#include <mutex>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/map_source.h"
#include "backend/cuda/prelude.h"
#include "core/rounding.h"

namespace flowstone::cuda {
namespace {

using Inputs = std::span<const Tensor* const>;
using Outputs = std::span<Tensor* const>;

constexpr int kPackWidth = 4;
// With fewer elements, a card has threads to spare.
constexpr int64_t kLeastToPack = 1 << 17;
constexpr std::size_t kMostArgumentWords = 512;

void check_divisor(int64_t value) { require(value != 0, "Integer division by zero"); }

void check_exponent(int64_t value) {
  require(value >= 0, "Integers to negative integer powers are not allowed: got {}", value);
}

// For what refuse() of kernels/map.cuh recorded.
void complain(std::uint64_t offender) {
  const auto word = static_cast<int64_t>(offender);
  const int64_t value = word < 0 ? word : -(word & 0x7FFFFFFF);
  check_divisor(value);
  check_exponent(value);
}

// The size of the axis that is `back` before the last.
int64_t dim_from_end(const Shape& shape, int back) {
  return back < shape.rank() ? shape[shape.rank() - 1 - back] : 1;
}

bool broadcasts(const Shape& from, const Shape& to) {
  for (int back = 0; back < from.rank(); ++back) {
    const int64_t dim = dim_from_end(from, back);
    if (dim != 1 && dim != dim_from_end(to, back)) return false;
  }
  return true;
}

// The outputs' axes, innermost first, joined wherever every input repeats along both or neither.
struct Axes {
  Axes(const Shape& shape, Inputs inputs) {
    for (int back = 0; back < shape.rank(); ++back) {
      const int64_t dim = dim_from_end(shape, back);
      if (dim == 1) continue;
      const auto is_alike = [&](const Tensor* x) {
        return repeats(*x, back) == repeats(*x, firsts.back());
      };
      if (!dims.empty() && std::all_of(inputs.begin(), inputs.end(), is_alike)) {
        dims.back() *= dim;
      } else {
        dims.push_back(dim);
        firsts.push_back(back);
      }
    }
    if (dims.empty()) dims.push_back(1);
  }

  static bool repeats(const Tensor& x, int64_t back) {
    return dim_from_end(x.shape(), static_cast<int>(back)) == 1;
  }

  void add_strides(const Tensor& x, Arguments& arguments) const {
    int64_t stride = 1;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const bool stays = repeats(x, firsts[axis]);
      arguments.value<int64_t>(stays ? 0 : stride);
      if (!stays) stride *= dims[axis];
    }
  }

  Dims dims;
  Dims firsts;  // of the axes that each stands for, counted from the end
};

class CudaMap final : public CompiledMap {
 public:
  CudaMap(Gpu& gpu, const ScalarProgram& program) : gpu_(gpu), source_(program) {}

  void run(Inputs inputs, Outputs outputs) const override {
    if (outputs.empty() || outputs[0]->size() == 0) return;
    check_operands(inputs, outputs);
    const auto is_here = [&](const Tensor* y) { return y->device() == &gpu_; };
    if (!source_.is_possible() || !std::all_of(outputs.begin(), outputs.end(), is_here)) {
      return run_on_cpu(inputs, outputs);
    }

    const int64_t size = outputs[0]->size();
    MapLayout layout = {.has_long_indices = size > INT32_MAX};
    layout.inputs.reserve(inputs.size());
    std::vector<const Tensor*> strided;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      layout.inputs.push_back(reading_of(i, inputs[i]->size(), size));
      if (layout.inputs.back() == Reading::kStrided) strided.push_back(inputs[i]);
    }
    const Axes axes(outputs[0]->shape(), strided);
    layout.rank = static_cast<int>(axes.dims.size());
    const std::size_t words = 2 + (2 + strided.size()) * layout.rank + inputs.size() +
                              outputs.size() + source_.constants().size();
    if (words > kMostArgumentWords) return run_on_cpu(inputs, outputs);
    if (size >= kLeastToPack) pack_if_possible(layout, axes, inputs, outputs);

    Arguments arguments(gpu_);
    arguments.value(size);
    for (const int64_t dim : axes.dims) arguments.value(Divisor(dim));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (layout.inputs[i] != Reading::kUnused) arguments.input(*inputs[i]);
      if (layout.inputs[i] >= Reading::kStrided) axes.add_strides(*inputs[i], arguments);
    }
    for (const Tensor* y : outputs) arguments.output(*y);
    for (const std::uint64_t bits : source_.constants()) arguments.value(bits);
    if (!source_.guards().empty()) {
      passes_guards_now(inputs) ? arguments.pointer(nullptr) : arguments.check(complain);
    }
    const int64_t blocks = divide_up(size / layout.width, kMapThreads);
    gpu_.launch(kernel_for(layout), {blocks}, {kMapThreads}, arguments);
  }

 private:
  // A caller's slip must not reach memory.
  void check_operands(Inputs inputs, Outputs outputs) const {
    const ScalarProgram& program = source_.program();
    if (inputs.size() != program.inputs.size() || outputs.size() != program.results.size()) {
      fail(Code::kInternal, "a map was given {} inputs and {} outputs, but has {} and {}",
           inputs.size(), outputs.size(), program.inputs.size(), program.results.size());
    }
    const Shape& shape = outputs[0]->shape();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& y = *outputs[i];
      const DType dtype = program.steps[program.results[i]].dtype;
      require(y.dtype() == dtype && y.size() == shape.size(), "a map gives {} {}, not {} {}", dtype,
              shape, y.dtype(), y.shape());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& x = *inputs[i];
      require(x.dtype() == program.inputs[i] && broadcasts(x.shape(), shape),
              "a map needs {} that broadcasts to {}, not {} {}", program.inputs[i], shape,
              x.dtype(), x.shape());
    }
  }

  Reading reading_of(std::size_t input, int64_t size, int64_t output_size) const {
    if (!source_.uses(input)) return Reading::kUnused;
    if (size == output_size) return Reading::kFlat;
    return size == 1 ? Reading::kUniform : Reading::kStrided;
  }

  // What is not on this GPU yet arrives aligned.
  bool is_aligned(const Tensor& x) const {
    const std::size_t alignment = std::min<std::size_t>(16, kPackWidth * size_of(x.dtype()));
    return x.device() != &gpu_ || reinterpret_cast<std::uintptr_t>(x.address()) % alignment == 0;
  }

  void pack_if_possible(MapLayout& layout, const Axes& axes, Inputs inputs, Outputs outputs) const {
    if (axes.dims[0] % kPackWidth != 0) return;
    for (const Tensor* y : outputs) {
      if (!is_aligned(*y)) return;
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (layout.inputs[i] >= Reading::kFlat && !is_aligned(*inputs[i])) return;
    }
    layout.width = kPackWidth;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (layout.inputs[i] == Reading::kStrided && Axes::repeats(*inputs[i], axes.firsts[0])) {
        layout.inputs[i] = Reading::kColumn;
      }
    }
  }

  // Throws for a bad divisor or exponent on the host. False if some are only known to the GPU.
  bool passes_guards_now(Inputs inputs) const {
    bool has_seen_all = true;
    for (const MapSource::Guard& guard : source_.guards()) {
      if (guard.input < 0 || inputs[guard.input]->device() != nullptr) {
        has_seen_all = false;
        continue;
      }
      for (const int64_t value : inputs[guard.input]->to_ints()) {
        guard.is_power ? check_exponent(value) : check_divisor(value);
      }
    }
    return has_seen_all;
  }

  Kernel kernel_for(const MapLayout& layout) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [known, kernel] : kernels_) {
      if (known == layout) return kernel;
    }
    return kernels_.emplace_back(layout, gpu_.kernel(source_.kernel_for(layout))).second;
  }

  const CompiledMap& cpu_map() const {
    const std::lock_guard lock(mutex_);
    if (cpu_map_ == nullptr) cpu_map_ = cpu_backend().compile(source_.program());
    return *cpu_map_;
  }

  void run_on_cpu(Inputs inputs, Outputs outputs) const {
    Detour detour(gpu_);
    std::vector<const Tensor*> host_inputs;
    std::vector<Tensor*> host_outputs;
    for (const Tensor* x : inputs) host_inputs.push_back(&detour.input(*x));
    for (Tensor* y : outputs) host_outputs.push_back(&detour.output(*y));
    cpu_map().run(host_inputs, host_outputs);
    detour.finish();
  }

  Gpu& gpu_;
  MapSource source_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<MapLayout, Kernel>> kernels_;
  mutable std::unique_ptr<CompiledMap> cpu_map_;
};

}  // namespace

std::unique_ptr<CompiledMap> CudaBackend::compile(const ScalarProgram& program) const {
  return std::make_unique<CudaMap>(gpu_, program);
}

}  // namespace flowstone::cuda
