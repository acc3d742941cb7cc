// Random ops. With the same seeds they draw what TensorFlow 1.14 draws, run after run.

#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/common.h"
#include "ops/random_stream.h"

namespace flowstone {
namespace {

// Where an op's numbers come from. `blocks` is how much of the stream a run sets aside.
using Source = RandomStream (*)(KernelContext& k, std::uint64_t blocks);

// The stream of a stateless op. Its seed is scrambled, so that similar seeds are unrelated.
template <int kSeedInput>
RandomStream from_seed(KernelContext& k, std::uint64_t /*blocks*/) {
  RandomStream stream;
  stream.key = 0x02461E29'3EC8F720U;
  stream.counter_low = k.input(kSeedInput).int_at(0);
  stream.counter_high = k.input(kSeedInput).int_at(1);
  WordReader words(stream);
  stream.key = words.two_words();
  stream.counter_low = 0;
  stream.counter_high = words.two_words();
  return stream;
}

template <int kSeedInput, void (*kRule)(ShapeContext&)>
void with_seed(ShapeContext& c) {
  require(c.input(kSeedInput).is_compatible_with({2}), "seed must have shape [2], not {}",
          c.input(kSeedInput));
  kRule(c);
}

void draw(KernelContext& k, Source source, Distribution distribution, Tensor& out) {
  k.backend().random(distribution, source(k, out.size() * philox::kBlocksPerElement), out);
}

void given_shape(ShapeContext& c) {
  c.with_rank(0, 1);
  c.set_output(0, c.as_shape(0));
}

template <Distribution kDistribution, Source kSource = reserve_blocks>
void sample(KernelContext& k) {
  draw(k, kSource, kDistribution, k.allocate());
}

void uniform_int_shape(ShapeContext& c) {
  c.with_rank(c.num_inputs() - 2, 0);
  c.with_rank(c.num_inputs() - 1, 0);
  given_shape(c);
}

// The remainder of `bits` by `range`, both read as unsigned, from signed arithmetic.
Expr unsigned_remainder(Expr bits, Expr range) {
  if (bits.dtype() == DType::kInt32) {
    const auto unsign = [](Expr x) { return cast(x, DType::kUInt32); };
    return cast(apply(ScalarOp::kMod, unsign(bits), unsign(range)), DType::kInt32);
  }
  const Expr top_bit = bits.like(-0x1p63);
  const auto reduced_once = [&](Expr x) {
    return select(x + top_bit < range + top_bit, x, x - range);
  };
  // Below 2^63, take the remainder of half the bits and double it. From there on, one step is
  // enough.
  const Expr odd = bits & bits.like(1);
  const Expr half = (bits - odd) / 2 & ~top_bit;
  return reduced_once(select(range < 0, bits, apply(ScalarOp::kMod, half, range) * 2 + odd));
}

template <Source kSource>
void uniform_int(KernelContext& k) {
  Tensor& out = k.allocate();
  if (out.size() == 0) return;
  const Tensor& low = k.input(k.num_inputs() - 2);
  const Tensor& high = k.input(k.num_inputs() - 1);
  require(low.int_at(0) < high.int_at(0), "Need minval < maxval, got {} >= {}", low.int_at(0),
          high.int_at(0));
  draw(k, kSource, Distribution::kBits, out);
  k.map_into(
      {&out},
      [](Expr bits, Expr least, Expr limit) {
        return least + unsigned_remainder(bits, limit - least);
      },
      out, low, high);
}

void shuffle(KernelContext& k) {
  const Tensor& x = k.input(0);
  if (x.size() <= 1 || x.dim(0) <= 1) return k.set_output(0, x);
  const int64_t rows = x.dim(0);
  Tensor words = k.temporary(DType::kInt32, {rows - 1});
  k.backend().random(Distribution::kBits, reserve_blocks(k, (words.size() + 3) / 4), words);
  words = words.on_host();
  Tensor order(DType::kInt64, {rows});
  const std::span<int64_t> places = order.elements<int64_t>();
  std::iota(places.begin(), places.end(), 0);
  for (int64_t i = 0; i < rows - 1; ++i) {
    std::swap(places[i], places[i + words.data<std::uint32_t>()[i] % (rows - i)]);
  }
  k.backend().gather(x, 0, order, k.allocate());
}

void multinomial_shape(ShapeContext& c) {
  c.with_rank(1, 0);
  const std::optional<int64_t> samples = c.integer(1);
  require(samples.value_or(0) >= 0, "num_samples must not be negative, got {}",
          samples.value_or(0));
  c.set_output(0, {c.with_rank(0, 2)[0], samples.value_or(kUnknown)});
}

// Running sums of each row's unnormalised probabilities. Logits that are not finite count for
// nothing.
Tensor cumulative_weights(KernelContext& k, const Tensor& logits) {
  Tensor weights = k.map(
      [](Expr logit) {
        constexpr double kInfinity = std::numeric_limits<double>::infinity();
        const Expr x = cast(logit, DType::kFloat64);
        return select(x < kInfinity, x, x.like(-kInfinity));
      },
      logits);
  k.map_into(
      {&weights}, [](Expr x, Expr greatest) { return exp(x - greatest); }, weights,
      k.reduced(Combine::kMax, weights, {1}));
  Tensor sums = k.temporary(DType::kFloat64, logits.shape());
  k.backend().scan(Combine::kSum, weights, 1, false, false, sums);
  return sums;
}

template <Source kSource>
void multinomial(KernelContext& k) {
  const int64_t classes = k.input(0).dim(1);
  require(classes > 0, "num_classes should be positive, got {}", classes);
  Tensor chosen(DType::kInt64, k.output_shape());
  if (chosen.size() > 0) {
    const int64_t rows = chosen.dim(0);
    const int64_t samples = chosen.dim(1);
    const int64_t reserved = 2 * rows * ((samples + 3) / 4 * 4);
    Tensor fractions = k.temporary(DType::kFloat64, chosen.shape());
    k.backend().random(Distribution::kUniform, kSource(k, reserved * philox::kBlocksPerElement),
                       fractions);
    const Tensor cumulative = cumulative_weights(k, k.input(0)).on_host();
    fractions = fractions.on_host();
    for (int64_t row = 0; row < rows; ++row) {
      const double* sums = cumulative.data<double>() + row * classes;
      const double total = sums[classes - 1];
      require(total > 0, "row {} of the logits has no finite value", row);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        chosen.data<int64_t>()[i] =
            std::upper_bound(sums, sums + classes - 1, fractions.data<double>()[i] * total) - sums;
      }
    }
  }
  k.set_output(0, k.cast(chosen, k.output_dtype()));
}

const OpDef kOps[] = {
    {.signature = "RandomUniform(shape: T) -> (output: dtype); seed: int = 0; seed2: int = 0; "
                  "dtype: floating; T: index",
     .shape = given_shape,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kUniform>,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "RandomStandardNormal(shape: T) -> (output: dtype); seed: int = 0; seed2: int = "
                  "0; dtype: floating; T: index",
     .shape = given_shape,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kNormal>,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "TruncatedNormal(shape: T) -> (output: dtype); seed: int = 0; seed2: int = 0; "
                  "dtype: floating; T: index",
     .shape = given_shape,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kTruncatedNormal>,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "RandomUniformInt(shape: T, minval: Tout, maxval: Tout) -> (output: Tout); seed: "
                  "int = 0; seed2: int = 0; Tout: index; T: index",
     .shape = uniform_int_shape,
     .gradient = no_gradient,
     .kernel = uniform_int<reserve_blocks>,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "RandomShuffle(value: T) -> (output: T); seed: int = 0; seed2: int = 0; T: type",
     .shape = shape_of_input,
     .kernel = shuffle,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "Multinomial(logits: T, num_samples: int32) -> (output: output_dtype); seed: int "
                  "= 0; seed2: int = 0; T: real; output_dtype: index = int64",
     .shape = multinomial_shape,
     .gradient = no_gradient,
     .kernel = multinomial<reserve_blocks>,
     .effect = Effect::kStateful,
     .runs_on_device = true},
    {.signature = "StatelessRandomUniform(shape: T, seed: Tseed) -> (output: dtype); "
                  "dtype: floating = float32; T: index = int32; Tseed: index = int64",
     .shape = with_seed<1, given_shape>,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kUniform, from_seed<1>>,
     .runs_on_device = true},
    {.signature = "StatelessRandomNormal(shape: T, seed: Tseed) -> (output: dtype); "
                  "dtype: floating = float32; T: index = int32; Tseed: index = int64",
     .shape = with_seed<1, given_shape>,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kNormal, from_seed<1>>,
     .runs_on_device = true},
    {.signature = "StatelessTruncatedNormal(shape: T, seed: Tseed) -> (output: dtype); "
                  "dtype: floating = float32; T: index = int32; Tseed: index = int64",
     .shape = with_seed<1, given_shape>,
     .gradient = no_gradient,
     .kernel = sample<Distribution::kTruncatedNormal, from_seed<1>>,
     .runs_on_device = true},
    {.signature = "StatelessRandomUniformInt(shape: T, seed: Tseed, minval: dtype, maxval: dtype) "
                  "-> (output: dtype); dtype: index; T: index; Tseed: index = int64",
     .shape = with_seed<1, uniform_int_shape>,
     .gradient = no_gradient,
     .kernel = uniform_int<from_seed<1>>,
     .runs_on_device = true},
    {.signature = "StatelessMultinomial(logits: T, num_samples: int32, seed: Tseed) -> (output: "
                  "output_dtype); T: real; Tseed: index = int64; output_dtype: index = int64",
     .shape = with_seed<2, multinomial_shape>,
     .gradient = no_gradient,
     .kernel = multinomial<from_seed<2>>,
     .runs_on_device = true},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
