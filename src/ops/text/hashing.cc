// Hash buckets. Trained models depend on the exact hash functions.

#include <farmhash.h>

#include <bit>

#include "ops/text/common.h"

namespace flowstone {
namespace {

using std::uint64_t;

// Removes up to eight bytes, and gives them as a little-endian word.
uint64_t take_word(std::string_view& bytes) {
  uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
  return word;
}

// Austin Appleby's MurmurHash64A.
uint64_t murmur_hash(std::string_view bytes, uint64_t seed) {
  constexpr uint64_t kMultiplier = 0xC6A4A7935BD1E995;
  const auto mix = [](uint64_t x) { return x ^ (x >> 47); };
  uint64_t hash = seed ^ (bytes.size() * kMultiplier);
  while (bytes.size() >= 8)
    hash = (hash ^ (mix(take_word(bytes) * kMultiplier) * kMultiplier)) * kMultiplier;
  if (!bytes.empty()) hash = (hash ^ take_word(bytes)) * kMultiplier;
  return mix(mix(hash) * kMultiplier);
}

// Aumasson and Bernstein's SipHash-2-4.
uint64_t sip_hash(std::string_view bytes, uint64_t key0, uint64_t key1) {
  uint64_t a = key0 ^ 0x736F6D6570736575;
  uint64_t b = key1 ^ 0x646F72616E646F6D;
  uint64_t c = key0 ^ 0x6C7967656E657261;
  uint64_t d = key1 ^ 0x7465646279746573;
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    d ^= word;
    rounds(2);
    a ^= word;
  };
  const uint64_t length = bytes.size();
  while (bytes.size() >= 8) absorb(take_word(bytes));
  absorb(take_word(bytes) | length << 56);
  c ^= 0xFF;
  rounds(4);
  return a ^ b ^ c ^ d;
}

void buckets_shape(ShapeContext& c) {
  require(c.attr("num_buckets").as_int() > 0, "num_buckets must be positive");
  shape_of_input(c);
}

template <class Hash>
void to_buckets(KernelContext& k, Hash hash) {
  const uint64_t buckets = k.attr("num_buckets").as_int();
  map_strings(k, [&](const std::string& s) { return static_cast<int64_t>(hash(s) % buckets); });
}

void murmur_buckets(KernelContext& k) {
  to_buckets(k, [](std::string_view s) { return murmur_hash(s, 0xDECAFCAFFE); });
}

void fingerprint_buckets(KernelContext& k) {
  to_buckets(k, [](std::string_view s) { return util::Fingerprint64(s.data(), s.size()); });
}

void keyed_buckets(KernelContext& k) {
  const Dims& key = k.attr("key").as_ints();
  require(key.size() == 2, "the key must be two integers, not {}", key);
  to_buckets(k, [&](std::string_view s) { return sip_hash(s, key[0], key[1]); });
}

const OpDef kOps[] = {
    {.signature = "StringToHashBucket(string_tensor: string) -> (output: int64); num_buckets: int",
     .shape = buckets_shape,
     .gradient = no_gradient,
     .kernel = murmur_buckets},
    {.signature = "StringToHashBucketFast(input: string) -> (output: int64); num_buckets: int",
     .shape = buckets_shape,
     .gradient = no_gradient,
     .kernel = fingerprint_buckets},
    {.signature = "StringToHashBucketStrong(input: string) -> (output: int64); num_buckets: int; "
                  "key: list(int)",
     .shape = buckets_shape,
     .gradient = no_gradient,
     .kernel = keyed_buckets},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
