#include "graph/import/draft.h"

#include <charconv>

namespace flowstone::importing {

void Draft::set_attr(const std::string& attr_name, Attr value) {
  remove_attr(attr_name);
  attrs.push_back({attr_name, std::move(value)});
}

void Draft::remove_attr(std::string_view attr_name) {
  std::erase_if(attrs, [&](const NamedAttr& attr) { return attr.name == attr_name; });
}

Link Drafts::add(int owner, std::string_view name, std::string type, Links inputs,
                 Controls controls, Attrs attrs) {
  push_back({.name = text("{}/{}", at(owner).name, name),
             .type = std::move(type),
             .inputs = std::move(inputs),
             .controls = std::move(controls),
             .attrs = std::move(attrs),
             .device = at(owner).device});
  return {static_cast<int>(size()) - 1, 0};
}

Link Drafts::add_constant(int owner, Tensor value, Controls controls) {
  const DType dtype = value.dtype();
  return add(owner, "Const", "Const", {}, std::move(controls),
             {{"dtype", dtype}, {"value", std::move(value)}});
}

std::pair<std::string, int> split_endpoint(std::string_view endpoint) {
  if (endpoint.starts_with('^')) return {std::string(endpoint.substr(1)), -1};
  const std::size_t colon = endpoint.rfind(':');
  if (colon == std::string_view::npos) return {std::string(endpoint), 0};
  std::uint32_t index = 0;
  const char* end = endpoint.data() + endpoint.size();
  const auto parsed = std::from_chars(endpoint.data() + colon + 1, end, index);
  require(parsed.ec == std::errc() && parsed.ptr == end && index < 1U << 20,
          "'{}' is not the name of a tensor", endpoint);
  return {std::string(endpoint.substr(0, colon)), static_cast<int>(index)};
}

}  // namespace flowstone::importing
