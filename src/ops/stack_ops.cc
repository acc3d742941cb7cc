// Stacks, on which a loop keeps the values that its gradient needs.

#include "ops/common.h"

namespace flowstone {
namespace {

// Each run makes its own, so it needs no lock.
struct Stack : Resource {
  std::vector<Tensor> items;
  int64_t capacity = -1;  // negative: no limit
  // Such a stack keeps its items, and starts from the top again once all have been popped.
  bool rewinds = false;
  std::size_t pops = 0;
};

Stack& stack_of(KernelContext& k) {
  auto* stack =
      k.input(0).size() > 0 ? dynamic_cast<Stack*>(k.input(0).data<Handle>()->get()) : nullptr;
  require(stack != nullptr, "the handle is not that of a stack");
  return *stack;
}

void make_stack(KernelContext& k) {
  auto stack = std::make_shared<Stack>();
  stack->capacity = k.input(0).int_at(0);
  stack->rewinds = find_attr(k.node().attrs, "_rewinds") != nullptr;
  *k.allocate().data<Handle>() = std::move(stack);
}

void push(KernelContext& k) {
  Stack& stack = stack_of(k);
  require(std::ssize(stack.items) != stack.capacity, "the stack is full at {} items",
          stack.capacity);
  stack.items.push_back(k.input(1));
  k.set_output(0, k.input(1));
}

void pop(KernelContext& k) {
  Stack& stack = stack_of(k);
  require(!stack.items.empty(), "the stack is empty");
  if (stack.rewinds) {
    k.set_output(0, stack.items.rbegin()[static_cast<int64_t>(stack.pops++ % stack.items.size())]);
    return;
  }
  k.set_output(0, std::move(stack.items.back()));
  stack.items.pop_back();
}

const OpDef kOps[] = {
    {.signature =
         "StackV2(max_size: int32) -> (handle: resource); elem_type: type; stack_name: string = ''",
     .shape =
         [](ShapeContext& c) {
           c.integer(0);
           c.set_output(0, {2});
         },
     .kernel = make_stack,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "StackPushV2(handle: resource, elem: T) -> (output: T); T: type; swap_memory: "
                  "bool = false",
     .shape = [](ShapeContext& c) { c.set_output(0, c.input(1)); },
     .kernel = push,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "StackPopV2(handle: resource) -> (elem: elem_type); elem_type: type",
     .kernel = pop,
     .effect = Effect::kStateful,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
