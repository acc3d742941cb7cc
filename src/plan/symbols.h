#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "plan/feed_shapes.h"
#include "plan/plan.h"

namespace flowstone {

// Follows which unknown sizes are equal, by giving them symbols. Here a Dims holds numbers, symbols
// and kOpaque, of which nothing is known. What is said of a slot holds whenever it has a value.
class Symbols {
 public:
  static constexpr int64_t kOpaque = kUnknownElement;
  // Symbols fit an int32 tensor, so that kernels can rearrange them.
  static constexpr int64_t kLastSymbol = kOpaque / 2;
  static bool is_number(int64_t size) { return size > kLastSymbol; }

  explicit Symbols(Plan& plan) : plan_(plan) {}

  void name_feeds(const FeedShapes& feeds);
  // False if plain shapes and values say all there is to say.
  bool concern(const Instruction& instruction) const;

  // Without kOpaque. Nothing if the rank is unknown.
  std::optional<Dims> shape_of(int slot);
  // Of a short tensor of integers.
  std::optional<Dims> elements_of(int slot) const;
  // The first feed that has the slot's shape, or else the slot.
  int feed_like(int slot);

  // What a pure instruction's outputs hold, given what its shape rule found. Empty if unknown.
  std::vector<Dims> derive_elements(const Instruction& instruction,
                                    std::span<const TensorInfo> outputs);
  // Notes the outputs of an instruction that has been added to the plan.
  void record(const Instruction& instruction, std::vector<Dims> elements);

 private:
  const TensorInfo& info(int slot) const { return plan_.slots[slot].info; }
  void set_shape(int slot, Dims shape);
  std::vector<Dims> rearranged(const Instruction& instruction, std::span<const TensorInfo> outputs);
  std::vector<Dims> difference(const Instruction& instruction) const;
  std::vector<Dims> concat_offsets(const Instruction& instruction) const;

  Plan& plan_;
  int64_t next_symbol_ = kOpaque + 1;
  std::unordered_map<int, Dims> shapes_;
  std::unordered_map<int, Dims> elements_;
  std::map<std::vector<int64_t>, int> shape_classes_;
};

// The shape of an output of a pure instruction that succeeds. Nothing if the op has no rule.
std::optional<Dims> derive_shape(Symbols& symbols, const Instruction& instruction, int output);
// Of the two, the result of broadcasting them, with kOpaque where that depends on the sizes.
Dims broadcast_symbols(const Dims& a, const Dims& b);
// `target` with its -1, if any, resolved. Nothing unless that is certain to fit `input`.
std::optional<Dims> reshaped_symbols(const Dims& input, Dims target);

}  // namespace flowstone
