// The collectives that only move elements. A gradient is that of the sum of all ranks' losses.

#include <numeric>

#include "ops/collectives/transport.h"
#include "ops/common.h"

namespace flowstone {
namespace {

Shape with_any_rows(const Shape& shape) { return Shape{kUnknown} + shape.slice(1); }

void allgather_shapes(ShapeContext& c) {
  c.set_output(0, with_any_rows(c.with_rank_at_least(0, 1)));
  c.set_output(1, {});
  c.set_output(2, {});
}

void allgather(KernelContext& k) {
  const Tensor& x = k.input(0);
  Collective collective;
  Transport::Counts counts = collective.meet(
      k, text("allgather '{}'\n{} of shape {}", k.node().name, x.dtype(), with_any_rows(x.shape())),
      x.dim(0));
  const int64_t first =
      std::accumulate(counts.begin(), counts.begin() + collective.rank(), int64_t{0});
  k.set_output(1, Tensor::scalar<int64_t>(first));
  k.set_output(2, Tensor::scalar<int64_t>(collective.size()));
  if (collective.size() == 1) return k.set_output(0, x);

  Shape shape = x.shape();
  shape[0] = std::accumulate(counts.begin(), counts.end(), int64_t{0}, add_dims);
  Tensor& result = k.allocate(0, shape);
  if (result.size() == 0) return;
  Tensor own = result.rows(first, first + x.dim(0));
  if (x.size() > 0) k.backend().copy(View(x), own);
  for (int64_t& count : counts) count *= static_cast<int64_t>(result.bytes()) / shape[0];
  collective.transport().gather({result.data(), result.bytes()}, counts);
}

void allgather_gradient(GradientContext& g) {
  const Term zero = g.integer(0);
  const Term rows = g.op("GatherV2", {shape_of(g.input(0), DType::kInt64), zero, zero});
  const Term own = g.op("Range", {g.output(1), g.output(1) + rows, rows.like(1)});
  g.set(0, g.op("GatherV2", {g.op("MpiAllreduce", {g.grad()}), own, zero}));
}

void broadcast_from_root(KernelContext& k) {
  const Tensor& x = k.input(0);
  const int64_t root = k.attr("root_rank").as_int();
  Collective collective;
  require(root >= 0 && root < collective.size(), "root_rank is {}, but the ranks are 0 to {}", root,
          collective.size() - 1);
  collective.meet(k, text("broadcast '{}' from rank {}\n{} of shape {}", k.node().name, root,
                          x.dtype(), x.shape()));
  const bool is_root = root == collective.rank();
  Tensor result = is_root ? x : Tensor(x.dtype(), x.shape());
  if (collective.size() > 1 && x.size() > 0)
    collective.transport().broadcast({result.data(), result.bytes()}, static_cast<int>(root));
  k.set_output(0, std::move(result));
  k.set_output(1, Tensor::scalar<bool>(is_root));
}

void broadcast_gradient(GradientContext& g) {
  const Term sum = g.op("MpiAllreduce", {g.grad()});
  g.set(0, select(g.output(1), sum, zeros_like(sum)));
}

const OpDef kOps[] = {
    {.signature = "MpiAllgather(input: T) -> (output: T, first_row: int64, ranks: int64); "
                  "T: {number, bool}",
     .shape = allgather_shapes,
     .gradient = allgather_gradient,
     .kernel = allgather,
     .effect = Effect::kStateful},
    {.signature =
         "MpiBroadcast(input: T) -> (output: T, is_root: bool); T: {number, bool}; root_rank: int",
     .shape =
         [](ShapeContext& c) {
           c.set_output(0, c.input(0));
           c.set_output(1, {});
         },
     .gradient = broadcast_gradient,
     .kernel = broadcast_from_root,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
