// Random programs, whose compiled form must give what their steps give one at a time.

#include <cmath>
#include <cstring>

#include "backend/cpu/map_kernel.h"
#include "primitive_testing.h"

namespace flowstone::primitive_testing {
namespace {

using enum ScalarOp;

class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    constexpr int64_t kWidths[] = {1, 3, 16, 20, 32, 48, 128, 256};
    shape_ = {1 + below(3), 1 + below(7), kWidths[below(std::size(kWidths))]};
    const DType dtype = below(3) == 0 ? DType::kFloat64 : DType::kFloat32;
    for (int i = 0; i < 4; ++i) numbers_.push_back(add_input(dtype));
    truths_.push_back(add_input(DType::kBool));
    for (const double constant : {0.0, 2.0}) numbers_.push_back(numbers_[0].like(constant));
    for (int64_t left = below(16); left >= 0; --left) add_step();
    numbers_.back().emit();
    for (int64_t left = below(4); left > 0; --left) pick(below(3) == 0 ? truths_ : numbers_).emit();
  }

  void check() {
    const std::vector<Tensor> expected = step_by_step();
    const std::unique_ptr<CompiledMap> map = cpu_backend().compile(program_);
    for (const bool in_place : {false, true}) {
      std::vector<Tensor> inputs;
      std::vector<Tensor> outputs;
      for (const Tensor& x : inputs_) inputs.push_back(x.clone());
      for (const Tensor& y : expected) {
        const auto free = std::find_if(inputs.begin(), inputs.end(), [&](const Tensor& x) {
          return in_place && x.is_exclusive() && x.dtype() == y.dtype() && x.shape() == shape_;
        });
        outputs.push_back(free != inputs.end() ? *free : Tensor(y.dtype(), shape_));
      }
      map->run(pointers<const Tensor>(inputs), pointers<Tensor>(outputs));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        for (int64_t at = 0, size = shape_.size(); at < size; ++at) {
          const double a = outputs[i].double_at(at);
          const double b = expected[i].double_at(at);
          if (std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b))
            continue;
          FAIL() << a << " is not " << b << " in output " << i << " of " << shape_.to_string()
                 << program_.to_string();
        }
      }
    }
  }

 private:
  template <class T>
  static std::vector<T*> pointers(std::vector<Tensor>& tensors) {
    std::vector<T*> result(tensors.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) result[i] = &tensors[i];
    return result;
  }

  int64_t below(std::size_t limit) { return static_cast<int64_t>(random_() % limit); }
  Expr pick(const std::vector<Expr>& from) {
    return below(3) == 0 ? from.back() : from[below(from.size())];
  }

  Expr add_input(DType dtype) {
    Shape shape = shape_;
    const bool broadcasts = below(2) == 0;
    for (int64_t& dim : shape.dims()) dim = broadcasts && below(2) == 0 ? 1 : dim;
    constexpr double kValues[] = {0, -0.0, 1, 2, 3, 0.5, -1.7, 0.3, 4.1, -0.9, INFINITY, NAN};
    Tensor x(dtype, shape);
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
      const double value = kValues[below(dtype == DType::kBool ? 4 : std::size(kValues))];
      std::memcpy(x.data() + i * size_of(dtype), Tensor::scalar(dtype, value).data(),
                  size_of(dtype));
    }
    inputs_.push_back(x);
    return Expr::input(program_, dtype);
  }

  void add_step() {
    constexpr ScalarOp kBinary[] = {kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kAtan2};
    constexpr ScalarOp kUnary[] = {kNeg, kAbs, kSqrt, kExp, kTanh, kSigmoid, kLog, kSign};
    constexpr ScalarOp kComparisons[] = {kLess, kLessEqual, kEqual, kNotEqual};
    constexpr ScalarOp kLogical[] = {kAnd, kOr, kXor};
    const Expr a = pick(numbers_);
    const Expr b = pick(numbers_);
    const Expr p = pick(truths_);
    const Expr q = pick(truths_);
    switch (below(12)) {
      case 0:
        return numbers_.push_back(apply(kUnary[below(std::size(kUnary))], a));
      case 1:
      case 2:
        return truths_.push_back(apply(kComparisons[below(std::size(kComparisons))], a, b));
      case 3:
        return truths_.push_back(below(3) == 0 ? ~p : apply(kLogical[below(3)], p, q));
      case 4:
      case 5:
        return numbers_.push_back(select(p, a, b));
      case 6:
        return numbers_.push_back(cast(below(2) == 0 ? p : cast(a, DType::kInt64), a.dtype()));
      default:
        return numbers_.push_back(apply(kBinary[below(std::size(kBinary))], a, b));
    }
  }

  std::vector<Tensor> step_by_step() const {
    std::vector<Tensor> values;
    for (const ScalarProgram::Step& step : program_.steps) {
      Tensor value(step.dtype, shape_);
      const std::size_t size = size_of(step.dtype);
      const int64_t count = value.size();
      if (step.op == kInput) {
        const Tensor& x = inputs_[step.args[0]];
        std::byte* to = value.data();
        for (const int64_t from : broadcast_positions(x.shape(), shape_)) {
          std::memcpy(std::exchange(to, to + size), x.data() + from * size, size);
        }
      } else if (step.op == kConstant) {
        for (int64_t i = 0; i < count; ++i) std::memcpy(value.data() + i * size, &step.bits, size);
      } else {
        const auto operand = [&](int i) -> cpu::Operand {
          return {values[step.args[step.args[i] < 0 ? 0 : i]].data(), cpu::Operand::kVarying};
        };
        const DType dtype = values[step.args[step.op == kSelect ? 2 : 0]].dtype();
        cpu::map_kernel(step.op, dtype, step.dtype)
            .run(operand(0), operand(1), operand(2), value.data(), count);
      }
      values.push_back(value);
    }
    std::vector<Tensor> results;
    for (const int step : program_.results) results.push_back(values[step]);
    return results;
  }

  std::mt19937 random_;
  Shape shape_;
  ScalarProgram program_;
  std::vector<Tensor> inputs_;
  std::vector<Expr> numbers_;
  std::vector<Expr> truths_;
};

TEST(LaneProgram, GivesWhatItsStepsGive) {
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    RandomProgram program(seed);
    on_every_target([&] { program.check(); });
  }
}

}  // namespace
}  // namespace flowstone::primitive_testing
