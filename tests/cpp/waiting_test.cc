// Kernels that wait, and functions that kernels call.

#include <gtest/gtest.h>

#include "core/signal.h"
#include "ops/common.h"
#include "runtime/session.h"

namespace flowstone {
namespace {

// Holds one tensor. Only one thread uses it here.
struct Mailbox : Resource {
  Tensor letter;
  Signal signal;
};

Mailbox& mailbox_of(KernelContext& k) { return static_cast<Mailbox&>(**k.input(0).data<Handle>()); }

void send(KernelContext& k) {
  Mailbox& box = mailbox_of(k);
  if (box.letter) return k.wait_for(box.signal);
  box.letter = k.input(1);
  box.signal.notify();
}

void receive(KernelContext& k) {
  Mailbox& box = mailbox_of(k);
  if (!box.letter) return k.wait_for(box.signal);
  k.set_output(0, std::move(box.letter));
  box.signal.notify();
}

const OpDef kOps[] = {
    {.signature = "TestMailbox() -> (handle: resource)",
     .kernel =
         [](KernelContext& k) {
           k.state<Mailbox>();
           k.set_output(0, Tensor::scalar(k.state_handle()));
         },
     .effect = Effect::kStateful},
    {.signature = "TestSend(box: resource, letter: float32) -> ()",
     .kernel = send,
     .effect = Effect::kBarrier,
     .may_wait = true},
    {.signature = "TestReceive(box: resource) -> (letter: float32)",
     .kernel = receive,
     .effect = Effect::kBarrier,
     .may_wait = true},
    {.signature = "TestCall(x: float32) -> (y: float32); f: func",
     .kernel =
         [](KernelContext& k) {
           k.set_output(
               0,
               k.store().instantiate(k.attr("f").as_function())->call({k.input(0)}, k.caller())[0]);
         },
     .effect = Effect::kBarrier},
};
const OpRegistration kRegistration(kOps);

class WaitingTest : public testing::Test {
 protected:
  float run(Output fetch, const std::vector<Node*>& targets = {}) {
    Request request{.fetches = {fetch}};
    for (Node* target : targets) request.fetches.push_back({target, Request::kTarget});
    std::vector<Tensor> results(request.fetches.size());
    session.run(request, {}, results, {.timeout_ms = 200});
    return *results[0].data<float>();
  }

  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Builder b{*graph, {}};
  Session session{graph, {}};
};

TEST_F(WaitingTest, LaterInstructionsGoOnWhileOneWaits) {
  const Term first = b.op("TestMailbox", {});
  const Term second = b.op("TestMailbox", {});
  const Term result = b.op("TestReceive", {second});
  Node& forward = b.node("TestSend", {second, b.op("TestReceive", {first}) * 2});
  Node& start = b.node("TestSend", {first, b.constant(Tensor::scalar(21.0F))});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(run(result, {&forward, &start}), 42);
}

TEST_F(WaitingTest, ControlInputsHoldEvenThen) {
  const Term box = b.op("TestMailbox", {});
  const Term result = b.op("TestReceive", {box});
  b.site().control_inputs = {result.node};
  Node& too_late = b.node("TestSend", {box, b.constant(Tensor::scalar(1.0F))});
  try {
    run(result, {&too_late});
    FAIL() << "the send overtook the receive that it waits for";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kDeadlineExceeded);
  }
}

TEST_F(WaitingTest, AFunctionSeesTheSessionsVariables) {
  const Attrs variable = {{"dtype", DType::kFloat32}, {"shape", Shape()}, {"shared_name", "scale"}};
  auto body = std::make_shared<Graph>();
  Builder inner(*body, {});
  const Term x = inner.op("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const auto function = std::make_shared<const Function>(
      Function{"scaled", body, {x}, {x * inner.op("VariableV2", {}, variable)}});

  const Term three = b.constant(Tensor::scalar(3.0F));
  run(b.op("Assign", {b.op("VariableV2", {}, variable), three}));
  EXPECT_EQ(run(b.op("TestCall", {three}, {{"f", function}})), 9);
}

}  // namespace
}  // namespace flowstone
