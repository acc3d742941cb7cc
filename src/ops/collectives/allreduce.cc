// Sums tensors over the ranks. Each rank adds up one part, in the order of the ranks, and hands it
// to the others. That moves as few bytes as a ring does, and unlike MPI's own reduction it has
// 16-bit floats and gives the same bits with any MPI on any network.

#include <algorithm>
#include <map>

#include "ops/collectives/transport.h"
#include "ops/common.h"

namespace flowstone {
namespace {

// The most that travels at once.
constexpr int64_t kBucketBytes = int64_t{32} << 20;
// From this size on, copying a tensor into a bucket costs more than messages of its own.
constexpr int64_t kAloneBytes = int64_t{4} << 20;

Tensor flat(const Tensor& x) { return x.reshaped({x.size()}); }

DType type_of_sums(DType dtype) {
  if (is_integer(dtype)) return dtype == DType::kUInt64 ? dtype : DType::kInt64;
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

class Reducer {
 public:
  Reducer(KernelContext& k, Transport& transport)
      : k_(k),
        transport_(transport),
        divisor_(k.attr("average").as_bool() ? transport.size() : 1) {}

  void reduce_alone(int input) {
    const Tensor source = flat(k_.input(input));
    const Tensor result = flat(k_.allocate(input));
    const int64_t stretch = kBucketBytes / static_cast<int64_t>(size_of(source.dtype()));
    for (int64_t first = 0; first < source.size(); first += stretch) {
      const int64_t last = std::min(first + stretch, source.size());
      reduce(source.rows(first, last), result.rows(first, last));
    }
  }

  // The outputs are views of the bucket.
  void reduce_together(const std::vector<int>& inputs) {
    int64_t size = 0;
    for (int input : inputs) size += k_.input(input).size();
    const Tensor bucket(k_.input(inputs[0]).dtype(), {size});
    int64_t first = 0;
    for (int input : inputs) {
      const Tensor& source = k_.input(input);
      Tensor place = bucket.rows(first, first + source.size());
      k_.backend().copy(View(flat(source)), place);
      k_.set_output(input, place.reshaped(source.shape()));
      first += source.size();
    }
    reduce(bucket, bucket);
  }

 private:
  // Both are vectors, and may be the same.
  void reduce(const Tensor& source, Tensor result) {
    const int ranks = transport_.size();
    const auto start = [&](int rank) { return source.size() * rank / ranks; };
    Transport::Counts counts(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      counts[rank] =
          (start(rank + 1) - start(rank)) * static_cast<int64_t>(size_of(source.dtype()));
    const int64_t first = start(transport_.rank());
    const int64_t length = start(transport_.rank() + 1) - first;

    Tensor received(source.dtype(), {length * ranks});
    transport_.scatter({source.data(), source.bytes()}, counts,
                       {received.data(), received.bytes()});
    std::vector<Tensor> terms(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      terms[rank] = received.rows(rank * length, (rank + 1) * length);
    terms[transport_.rank()] = source.rows(first, first + length);
    if (length > 0) add_up(terms, result.rows(first, first + length));
    transport_.gather({result.data(), result.bytes()}, counts);
  }

  void add_up(const std::vector<Tensor>& terms, Tensor result) {
    const Tensor divisor = Tensor::scalar(type_of_sums(result.dtype()), divisor_);
    Tensor sum;
    for (std::size_t i = 1; i + 1 < terms.size(); ++i) {
      k_.map_into(
          {&sum}, [](Expr a, Expr b, Expr n) { return cast(a, n.dtype()) + cast(b, n.dtype()); },
          i == 1 ? terms[0] : sum, terms[i], divisor);
    }
    k_.map_into(
        {&result},
        [](Expr a, Expr b, Expr n) {
          return cast((cast(a, n.dtype()) + cast(b, n.dtype())) / n, b.dtype());
        },
        sum ? sum : terms[0], terms.back(), divisor);
  }

  KernelContext& k_;
  Transport& transport_;
  int divisor_;
};

std::string describe(const KernelContext& k) {
  std::string lines =
      text("allreduce '{}' ({})", k.node().name, k.attr("average").as_bool() ? "average" : "sum");
  const Attr& labels = k.attr("labels");
  for (int i = 0; i < k.num_inputs(); ++i) {
    lines += text("\n{}{} of shape {}", i < labels.size() ? labels.as_string(i) + ", " : "",
                  k.input(i).dtype(), k.input(i).shape());
  }
  return lines;
}

void allreduce(KernelContext& k) {
  Collective collective;
  if (collective.size() == 1) {
    for (int i = 0; i < k.num_inputs(); ++i) k.set_output(i, k.input(i));
    return;
  }
  collective.meet(k, describe(k));
  Reducer reducer(k, collective.transport());
  struct Bucket {
    std::vector<int> inputs;
    int64_t bytes = 0;
  };
  std::map<DType, Bucket> buckets;
  for (int i = 0; i < k.num_inputs(); ++i) {
    const auto bytes = static_cast<int64_t>(k.input(i).bytes());
    if (bytes == 0 || bytes >= kAloneBytes || k.num_inputs() == 1) {
      reducer.reduce_alone(i);
      continue;
    }
    Bucket& bucket = buckets[k.input(i).dtype()];
    if (bucket.bytes + bytes > kBucketBytes)
      reducer.reduce_together(std::exchange(bucket, {}).inputs);
    bucket.inputs.push_back(i);
    bucket.bytes += bytes;
  }
  for (const auto& [dtype, bucket] : buckets) reducer.reduce_together(bucket.inputs);
}

void allreduce_shapes(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    require(is_floating(c.dtype(i)) || is_integer(c.dtype(i)),
            "allreduce adds real numbers, but input {} is {}", i, c.dtype(i));
    c.set_output(i, c.input(i));
  }
}

void allreduce_gradient(GradientContext& g) {
  std::vector<int> needed;
  std::vector<Term> gradients;
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (!g.needs(i) || !g.incoming(i)) continue;
    needed.push_back(i);
    gradients.push_back(g.grad(i));
  }
  if (needed.empty()) return;
  const std::vector<Term> sums = g.outputs("MpiAllreduce", gradients, g.attrs({"average"}));
  for (std::size_t i = 0; i < needed.size(); ++i) g.set(needed[i], sums[i]);
}

const OpDef kOps[] = {
    {.signature = "MpiAllreduce(inputs: T) -> (outputs: T); T: list(type); average: bool = false; "
                  "labels: list(string) = []",
     .shape = allreduce_shapes,
     .gradient = allreduce_gradient,
     .kernel = allreduce,
     .effect = Effect::kStateful},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
