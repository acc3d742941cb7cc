// Each instruction is a function that ends by calling the next, with the accumulator as its
// arguments. Compilers make that a jump, and x86-64 and Arm both pass eight vectors in registers.

#include "backend/cpu/lane_machine.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/lane_machine.cc"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/highway.h>

#include "backend/cpu/vector_logic-inl.h"
#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowstone::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;
using enum LaneOp;

#define FLOWSTONE_INSTRUCTION(name)                                                           \
  static void name(const LaneInstruction* now, const Operand* slots, size_t at, size_t count, \
                   V v0, V v1, V v2, V v3, V v4, V v5, V v6, V v7)
// Goes on with f(vector, its number) in each vector's place.
#define FLOWSTONE_NEXT(f)                                                                         \
  reinterpret_cast<Next>(now[1].handler)(now + 1, slots, at, count, f(v0, 0), f(v1, 1), f(v2, 2), \
                                         f(v3, 3), f(v4, 4), f(v5, 5), f(v6, 6), f(v7, 7))
#define FLOWSTONE_EACH(f) \
  f(v0, 0), f(v1, 1), f(v2, 2), f(v3, 3), f(v4, 4), f(v5, 5), f(v6, 6), f(v7, 7)

template <class T>
struct Machine {
  using D = hn::CappedTag<T, kVectorBytes / sizeof(T)>;
  using V = hn::Vec<D>;
  using Next = void (*)(const LaneInstruction*, const Operand*, size_t, size_t, V, V, V, V, V, V, V,
                        V);
  static constexpr size_t kLanes = hn::MaxLanes(D());
  static constexpr size_t kStrip = 8 * kLanes;

  // Gives the new value of a vector x, from y if the op has a second operand.
  template <LaneOp kOp>
  static HWY_INLINE V compute(V x, [[maybe_unused]] V y) {
    const D d;
    if constexpr (kOp == kLoad) return y;
    if constexpr (kOp == kAdd) return hn::Add(x, y);
    if constexpr (kOp == kSub) return hn::Sub(x, y);
    if constexpr (kOp == kSubFrom) return hn::Sub(y, x);
    if constexpr (kOp == kMul) return hn::Mul(x, y);
    if constexpr (kOp == kDiv) return hn::Div(x, y);
    if constexpr (kOp == kDivInto) return hn::Div(y, x);
    if constexpr (kOp == kMin) return math::least(x, y);
    if constexpr (kOp == kMax) return math::greatest(x, y);
    if constexpr (kOp == kLess) return hn::VecFromMask(d, hn::Lt(x, y));
    if constexpr (kOp == kGreater) return hn::VecFromMask(d, hn::Lt(y, x));
    if constexpr (kOp == kLessEqual) return hn::VecFromMask(d, hn::Le(x, y));
    if constexpr (kOp == kGreaterEqual) return hn::VecFromMask(d, hn::Le(y, x));
    if constexpr (kOp == kEqual) return hn::VecFromMask(d, hn::Eq(x, y));
    if constexpr (kOp == kNotEqual) return hn::VecFromMask(d, hn::Not(hn::Eq(x, y)));
    if constexpr (kOp == kAnd) return hn::And(x, y);
    if constexpr (kOp == kOr) return hn::Or(x, y);
    if constexpr (kOp == kNeg) return hn::Neg(x);
    if constexpr (kOp == kAbs) return hn::Abs(x);
    if constexpr (kOp == kSquare) return hn::Mul(x, x);
    if constexpr (kOp == kSqrt) return hn::Sqrt(x);
    if constexpr (kOp == kExp) return math::exp(d, x);
    if constexpr (kOp == kTanh) return math::tanh(d, x);
    if constexpr (kOp == kSigmoid) return math::sigmoid(d, x);
    if constexpr (kOp == kNot) return hn::Not(x);
    if constexpr (kOp == kTruthToNumber) return hn::And(x, hn::Set(d, 1));
  }

  template <LaneOp kOp, Spread kSpread>
  struct With {
    HWY_INLINE V operator()(V x, size_t i) const {
      if constexpr (kSpread == Spread::kStrip) {
        return compute<kOp>(x, hn::LoadU(D(), y + i * kLanes));
      } else {
        return compute<kOp>(x, hn::Set(D(), y[kSpread == Spread::kColumn ? i : 0]));
      }
    }
    const T* y;
  };
  struct Choose {
    HWY_INLINE V operator()(V truth, size_t i) const {
      return hn::Or(hn::And(truth, hn::LoadU(D(), yes + i * kLanes)),
                    hn::AndNot(truth, hn::LoadU(D(), no + i * kLanes)));
    }
    const T* yes;
    const T* no;
  };
  struct Store {
    HWY_INLINE void operator()(V x, size_t i) const { hn::StoreU(x, D(), to + i * kLanes); }
    T* to;
  };
  struct LoadBools {
    HWY_INLINE V operator()(V /*unused*/, size_t i) const {
      const hn::RebindToUnsigned<D> du;
      return hn::BitCast(D(), hn::VecFromMask(du, math::load_bools(du, from + i * kLanes)));
    }
    const std::uint8_t* from;
  };
  struct StoreBools {
    HWY_INLINE void operator()(V x, size_t i) const { math::store_bools(D(), x, to + i * kLanes); }
    std::uint8_t* to;
  };

  template <LaneOp kOp>
  static HWY_INLINE V alone(V x, size_t /*unused*/) {
    return compute<kOp>(x, x);
  }
  static HWY_INLINE V cube(V x, size_t /*unused*/) { return hn::Mul(hn::Mul(x, x), x); }
  static HWY_INLINE V nothing(V /*unused*/, size_t /*unused*/) { return hn::Zero(D()); }

  template <class Element>
  static HWY_INLINE Element* target(const Operand& slot, size_t at) {
    return const_cast<Element*>(slot.at<Element>(at));
  }

  template <LaneOp kOp, Spread kSpread>
  FLOWSTONE_INSTRUCTION(binary) {
    const size_t place = kSpread == Spread::kStrip ? at : at / kLanes;
    const With<kOp, kSpread> with = {slots[now->b].at<T>(kSpread == Spread::kUniform ? 0 : place)};
    FLOWSTONE_NEXT(with);
  }

  template <LaneOp kOp>
  FLOWSTONE_INSTRUCTION(unary) {
    FLOWSTONE_NEXT(alone<kOp>);
  }

  // The short cuts are those of scalar::floating_power.
  FLOWSTONE_INSTRUCTION(power) {
    const T exponent = *slots[now->b].at<T>(0);
    if (exponent == 1) return FLOWSTONE_NEXT(alone<kLoad>);
    if (exponent == 2) return FLOWSTONE_NEXT(alone<kSquare>);
    if (exponent == 3) return FLOWSTONE_NEXT(cube);
    const Operand& spare = slots[now->c];
    const Store put = {target<T>(spare, 0)};
    FLOWSTONE_EACH(put);
    now->call->run(spare, slots[now->b], spare, put.to, count);
    const With<kLoad, Spread::kStrip> reload = {put.to};
    FLOWSTONE_NEXT(reload);
  }

  FLOWSTONE_INSTRUCTION(select) {
    const Choose choose = {slots[now->b].at<T>(at), slots[now->c].at<T>(at)};
    FLOWSTONE_NEXT(choose);
  }

  FLOWSTONE_INSTRUCTION(store) {
    const Store put = {target<T>(slots[now->b], at)};
    FLOWSTONE_EACH(put);
    FLOWSTONE_NEXT(alone<kLoad>);
  }

  FLOWSTONE_INSTRUCTION(load_bools) {
    const LoadBools load = {slots[now->b].at<std::uint8_t>(at)};
    FLOWSTONE_NEXT(load);
  }

  FLOWSTONE_INSTRUCTION(store_bools) {
    const StoreBools put = {target<std::uint8_t>(slots[now->b], at)};
    FLOWSTONE_EACH(put);
    FLOWSTONE_NEXT(alone<kLoad>);
  }

  // Not inlined, because a function that lends out its locals cannot end in a jump.
  static HWY_NOINLINE void make_call(const LaneCall& call, const Operand* slots, size_t at,
                                     size_t count) {
    std::array<Operand, 4> operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Operand& slot = slots[call.slots[i]];
      operands[i] = {static_cast<const std::byte*>(slot.data) + (at & slot.mask) * call.sizes[i],
                     slot.mask == Operand::kRepeated ? Operand::kRepeated : Operand::kVarying};
    }
    call.run(operands[0], operands[1], operands[2], const_cast<void*>(operands[3].data), count);
  }

  FLOWSTONE_INSTRUCTION(call) {
    make_call(*now->call, slots, at, count);
    FLOWSTONE_NEXT(nothing);
  }

  static void end(const LaneInstruction*, const Operand*, size_t, size_t, V, V, V, V, V, V, V, V) {}

  template <LaneOp kOp>
  static Next binary_for(Spread spread) {
    if (spread == Spread::kStrip) return binary<kOp, Spread::kStrip>;
    if (spread == Spread::kUniform) return binary<kOp, Spread::kUniform>;
    if constexpr (kOp <= kDivInto) return binary<kOp, Spread::kColumn>;
    return nullptr;
  }

  // The long float64 functions gain nothing from the accumulator.
  template <LaneOp kOp>
  static Next function() {
    if constexpr (std::is_same_v<T, float>) return unary<kOp>;
    return nullptr;
  }

  static Next find(LaneOp op, Spread b) {
    // clang-format off
    switch (op) {
      case kLoad: return binary_for<kLoad>(b);
      case kAdd: return binary_for<kAdd>(b);
      case kSub: return binary_for<kSub>(b);
      case kSubFrom: return binary_for<kSubFrom>(b);
      case kMul: return binary_for<kMul>(b);
      case kDiv: return binary_for<kDiv>(b);
      case kDivInto: return binary_for<kDivInto>(b);
      case kMin: return binary_for<kMin>(b);
      case kMax: return binary_for<kMax>(b);
      case kLess: return binary_for<kLess>(b);
      case kGreater: return binary_for<kGreater>(b);
      case kLessEqual: return binary_for<kLessEqual>(b);
      case kGreaterEqual: return binary_for<kGreaterEqual>(b);
      case kEqual: return binary_for<kEqual>(b);
      case kNotEqual: return binary_for<kNotEqual>(b);
      case kAnd: return binary_for<kAnd>(b);
      case kOr: return binary_for<kOr>(b);
      case kPow: return b == Spread::kUniform ? power : nullptr;
      case kNeg: return unary<kNeg>;
      case kAbs: return unary<kAbs>;
      case kSquare: return unary<kSquare>;
      case kSqrt: return unary<kSqrt>;
      case kExp: return function<kExp>();
      case kTanh: return function<kTanh>();
      case kSigmoid: return function<kSigmoid>();
      case kNot: return unary<kNot>;
      case kTruthToNumber: return unary<kTruthToNumber>;
      case kSelect: return b == Spread::kStrip ? select : nullptr;
      case kLoadBools: return load_bools;
      case kStore: return store;
      case kStoreBools: return store_bools;
      case kCall: return call;
      case kEnd: return end;
    }
    // clang-format on
    return nullptr;
  }

  static LaneInstruction::Handler handler(LaneOp op, Spread b) {
    return reinterpret_cast<LaneInstruction::Handler>(find(op, b));
  }

  static void run(const LaneInstruction* program, const Operand* slots, size_t first, size_t last,
                  size_t step) {
    const V zero = hn::Zero(D());
    for (; first < last; first += step) {
      reinterpret_cast<Next>(program->handler)(program, slots, first, std::min(step, last - first),
                                               zero, zero, zero, zero, zero, zero, zero, zero);
    }
#if HWY_TARGET <= HWY_AVX2
    // Compilers leave this to functions that take vectors, and SSE code is slow until it is done.
    _mm256_zeroupper();
#endif
  }

  static LaneMachine get() { return {kLanes, kStrip, handler, run}; }
};

#undef FLOWSTONE_INSTRUCTION
#undef FLOWSTONE_NEXT
#undef FLOWSTONE_EACH

LaneMachine find_machine(DType dtype) {
  return dtype == DType::kFloat64 ? Machine<double>::get() : Machine<float>::get();
}

}  // namespace
}  // namespace flowstone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowstone::cpu {

HWY_EXPORT(find_machine);

LaneMachine lane_machine(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_machine)(dtype); }

}  // namespace flowstone::cpu
#endif
