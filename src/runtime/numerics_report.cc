#include "runtime/numerics_report.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace flowstone {
namespace {

constexpr std::string_view kGradientScope = "_grad/";

// Without the sign, the bits of an infinity lie above all numbers' and below any NaN's.
template <class Bits>
Finiteness scan(const Tensor& value, Bits infinity) {
  const std::byte* elements = value.data();
  Bits largest = 0;
  for (int64_t i = 0, count = value.size(); i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, elements + i * sizeof bits, sizeof bits);
    largest = std::max<Bits>(largest, bits & std::numeric_limits<Bits>::max());
  }
  if (largest < infinity) return Finiteness::kFinite;
  return largest == infinity ? Finiteness::kInfinite : Finiteness::kNan;
}

// A gradient is named SCOPE/FORWARD_grad/OP, in imported graphs too. SCOPE is the user's choice.
const Node* forward_of(const Node& node, const Graph& graph) {
  const std::string_view name = node.name;
  for (std::size_t end = name.rfind(kGradientScope); end != std::string_view::npos && end > 0;
       end = name.rfind(kGradientScope, end - 1)) {
    for (std::size_t start = 0; start < end; start = name.find('/', start) + 1) {
      const Node* found = graph.find(name.substr(start, end - start));
      if (found != nullptr && found != &node && (start > 0 || found->origin == node.origin))
        return found;
    }
  }
  return nullptr;
}

}  // namespace

Finiteness finiteness_of(const Tensor& value) {
  switch (value.dtype()) {
    case DType::kFloat16:
      return scan<int16_t>(value.on_host(), 0x7C00);
    case DType::kBFloat16:
      return scan<int16_t>(value.on_host(), 0x7F80);
    case DType::kFloat32:
      return scan<int32_t>(value.on_host(), 0x7F800000);
    case DType::kFloat64:
      return scan<int64_t>(value.on_host(), 0x7FF0000000000000);
    default:
      return Finiteness::kFinite;
  }
}

std::string_view name_of(Finiteness finiteness) {
  return finiteness == Finiteness::kNan ? "NaN" : "infinity";
}

std::string describe_range(const Tensor& value) {
  if (!value) return "no value";
  std::string line = text("{}{}", value.dtype(), value.shape());
  if (!is_floating(value.dtype()) && !is_integer(value.dtype())) return line;
  if (value.size() == 0) return line + ", empty";
  const Tensor host = value.on_host();
  double least = INFINITY;
  double most = -INFINITY;
  std::array<std::pair<int64_t, const char*>, 4> counts = {
      {{0, "zero"}, {0, "-inf"}, {0, "+inf"}, {0, "NaN"}}};
  for (int64_t i = 0, count = host.size(); i < count; ++i) {
    const double x = host.double_at(i);
    if (std::isfinite(x)) {
      least = std::min(least, x);
      most = std::max(most, x);
      if (x == 0) ++counts[0].first;
    } else {
      ++counts[std::isnan(x) ? 3 : 1 + static_cast<int>(x > 0)].first;
    }
  }
  if (host.size() == 1) return text("{}, {:g}", line, host.double_at(0));
  if (least <= most) line += text(", from {:g} to {:g}", least, most);
  for (const auto& [count, what] : counts) {
    if (count > 0) line += text(", {} {}", count, what);
  }
  return line;
}

void NumericsReport::locate(const Node& node, Graph& graph) {
  const auto lock = graph.lock_for_planning();
  const Node* forward = &node;
  std::string caption = "in ";
  while (const Node* earlier = forward_of(*forward, graph)) {
    forward = earlier;
    caption += "the gradient of ";
  }
  if (forward == &node) {
    places.emplace_back("made at", node.origin);
    return;
  }
  places.emplace_back(text("{}'{}' ({}), made at", caption, forward->name, forward->type()),
                      forward->origin);
  if (node.origin != forward->origin) places.emplace_back("by the rule at", node.origin);
}

}  // namespace flowstone
