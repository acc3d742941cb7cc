#pragma once

#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "backend/backend.h"
#include "core/function_ref.h"
#include "graph/function.h"
#include "graph/node.h"

namespace flowstone {

class Signal;

// What OpDef::map sees.
class MapContext {
 public:
  MapContext(const Node& node, std::span<const Expr> inputs) : node_(node), inputs_(inputs) {}

  const Attr& attr(std::string_view name) const { return node_.attr(name); }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  Expr operator[](int i) const { return inputs_[i]; }
  void set(Expr result) { result_ = result; }
  Expr result() const { return result_; }

 private:
  const Node& node_;
  std::span<const Expr> inputs_;
  Expr result_;
};

// Keeps what outlives a run: random counters, queues, tables. The Session is one.
class StateStore {
 public:
  virtual ~StateStore() = default;
  // Nodes of one type with the same shared_name share their state.
  virtual Handle state_of(const Node& node, FunctionRef<Handle()> make) = 0;
  virtual std::shared_ptr<Callable> instantiate(std::shared_ptr<const Function> function) = 0;
};

// What a kernel keeps from one run to the next, for one instruction on one thread.
struct KernelCache {
  struct Map {
    const void* formula;
    std::vector<DType> inputs;
    std::vector<DType> outputs;
    std::unique_ptr<CompiledMap> compiled;
  };
  std::vector<Map> maps;
  Handle state;
  Handle attempt;
  const Signal* awaited = nullptr;
  std::uint64_t changes_seen = 0;
};

// What OpDef::kernel sees. The shape rule has accepted these inputs.
class KernelContext {
 public:
  KernelContext(const Node& node, const Backend& backend, std::span<Tensor* const> inputs,
                std::span<const TensorInfo> expected, std::span<Tensor* const> outputs,
                KernelCache& cache, StateStore* store, Caller* caller)
      : node_(node),
        backend_(backend),
        inputs_(inputs),
        expected_(expected),
        outputs_(outputs),
        cache_(cache),
        store_(store),
        caller_(caller) {}

  const Node& node() const { return node_; }
  const Attr& attr(std::string_view name) const { return node_.attr(name); }
  const Backend& backend() const { return backend_; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }

  // May be borrowed from the caller of the run: what is kept longer must be retained(). For a
  // kernel that runs on a device, it may be anywhere.
  const Tensor& input(int i) const { return *inputs_[i]; }

  // What the shape rule found.
  const Shape& output_shape(int i = 0) const { return expected_[i].shape; }
  DType output_dtype(int i = 0) const { return expected_[i].dtype; }
  // Allocates the output, uninitialised, with the rule's shape or the given one.
  Tensor& allocate(int i = 0) { return allocate(i, output_shape(i)); }
  Tensor& allocate(int i, Shape shape);
  // An uninitialised tensor where the back end's outputs belong.
  Tensor temporary(DType dtype, Shape shape) const {
    return {dtype, std::move(shape), backend_.device()};
  }
  // `value` may share its elements with an input.
  void set_output(int i, Tensor value);

  // Elementwise work that the plan has moved into this kernel. allocate() takes the elements of
  // `spare`, which its owner has claimed, if they fit.
  const Epilogue& epilogue() const { return epilogue_; }
  void set_epilogue(const Epilogue& epilogue, const Tensor* spare) {
    epilogue_ = epilogue;
    spare_ = spare;
  }

  // For an op that writes. Its variables stay locked while the kernel runs, and a Ref result is
  // set afterwards. variable() may be changed in place: readers keep the old elements. An op that
  // fails must leave its variables as they were.
  Tensor& variable(int i);
  void assign(int i, const Tensor& value) { *inputs_[i] = value.on(backend_.device()).retained(); }

  // The node's state in this session, made from `args` on first use. Threads share it.
  template <class State, class... Args>
  State& state(const Args&... args) {
    if (!cache_.state) {
      cache_.state =
          store_->state_of(node_, [&]() -> Handle { return std::make_shared<State>(args...); });
    }
    return static_cast<State&>(*cache_.state);
  }

  // The same as a handle, for an op whose output is the state. Call state() first.
  const Handle& state_handle() const { return cache_.state; }

  // These two are for stateful ops only.
  StateStore& store() const { return *store_; }
  Caller& caller() const { return *caller_; }

  // For an op that may wait: return after this, without outputs, and the kernel is called again
  // when `signal` has changed, or a little later. Other instructions go on meanwhile. Call it under
  // the lock that guards what the kernel looked at.
  void wait_for(const Signal& signal);
  // What such a kernel keeps from call to call until it is done. If the run ends first, this is
  // destroyed, which is the time to give back what it has taken.
  Handle& attempt() { return cache_.attempt; }

  // Evaluates formula(Expr...) -> Expr over tensors that broadcast. The formula is compiled once,
  // so it captures nothing: pass numbers as scalar tensors.
  template <class Formula, class... Tensors>
  Tensor map(Formula formula, const Tensors&... inputs) {
    Tensor result;
    map_into({&result}, formula, inputs...);
    return result;
  }

  // The same into given tensors, which may be inputs too; one without a value is allocated. For
  // several outputs the formula returns a std::array of Expr.
  template <class Formula, class... Tensors>
  void map_into(std::initializer_list<Tensor*> outputs, Formula formula, const Tensors&... inputs) {
    static_assert(std::is_empty_v<Formula>, "a formula must not capture");
    static char identity;
    const std::array<const Tensor*, sizeof...(Tensors)> pointers = {&inputs...};
    run_map(&identity, pointers, {outputs.begin(), outputs.size()}, [&](ScalarProgram& program) {
      // Braces evaluate from left to right.
      const std::array<Expr, sizeof...(Tensors)> args = {Expr::input(program, inputs.dtype())...};
      emit(call(formula, args, std::index_sequence_for<Tensors...>()));
    });
  }

  // Conveniences over the primitives.
  Tensor cast(const Tensor& x, DType dtype);
  Tensor transposed(const Tensor& x, const Dims& permutation) const;
  // The reduced axes stay, with size 1.
  Tensor reduced(Combine how, const Tensor& x, const Dims& axes) const;
  void fill(Tensor& target, const Tensor& scalar) const;

 private:
  template <class Formula, class Args, std::size_t... kIndex>
  static auto call(Formula formula, const Args& args, std::index_sequence<kIndex...> /*unused*/) {
    return formula(args[kIndex]...);
  }
  static void emit(Expr result) { result.emit(); }
  static void emit(std::span<const Expr> results) {
    for (Expr result : results) result.emit();
  }
  void run_map(const void* formula, std::span<const Tensor* const> inputs,
               std::span<Tensor* const> outputs, FunctionRef<void(ScalarProgram&)> build);

  const Node& node_;
  const Backend& backend_;
  std::span<Tensor* const> inputs_;
  std::span<const TensorInfo> expected_;
  std::span<Tensor* const> outputs_;
  KernelCache& cache_;
  StateStore* store_;
  Caller* caller_;
  Epilogue epilogue_;
  const Tensor* spare_ = nullptr;
};

// The kernel of an op that gives input 0 the shape that its rule found.
void reshape_kernel(KernelContext& k);

}  // namespace flowstone
