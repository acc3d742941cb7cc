#include "plan/place.h"

#include <cctype>
#include <charconv>
#include <optional>

#include "plan/subgraph.h"

namespace flowstone {
namespace {

std::string lowercase(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

// The index of the local CPU device that a partial name means, if it means one.
std::optional<int> cpu_index(const std::string& name, const std::string& job) {
  int index = 0;
  for (std::string_view rest = name; !rest.empty();) {
    std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    if (part.starts_with("device:")) part.remove_prefix(std::string_view("device:").size());
    if (part.ends_with(":*")) part.remove_suffix(2);
    if (part.starts_with("cpu:")) {
      const char* end = part.data() + part.size();
      if (std::from_chars(part.data() + 4, end, index).ptr != end) return std::nullopt;
    } else if (!part.empty() && part != "cpu" && part != "*" && part != job &&
               part != "replica:0" && part != "task:0") {
      return std::nullopt;
    }
  }
  return index;
}

}  // namespace

std::string place(const Node& node, const Devices& devices) {
  const std::string host = text("/job:{}/replica:0/task:0", devices.job);
  std::optional<int> index = cpu_index(lowercase(node.device), lowercase("job:" + devices.job));
  if (index && (*index < 0 || *index >= devices.cpus)) index.reset();
  if (!index && !devices.allow_soft_placement) {
    refuse(
        node, Code::kInvalidArgument,
        text("Cannot assign a device for operation {}: it asks for {}, but this session has only "
             "{}/device:CPU:0{}. ConfigProto(allow_soft_placement=True) runs it there instead.",
             node.name, node.device, host,
             devices.cpus > 1 ? text(" to {}", devices.cpus - 1) : ""));
  }
  return text("{}/device:CPU:{}", host, index.value_or(0));
}

}  // namespace flowstone
