#include "plan/place.h"

#include <cctype>
#include <charconv>

#include "graph/op.h"
#include "graph/typing.h"
#include "plan/gpu_forms.h"
#include "plan/subgraph.h"

namespace flowstone {
namespace {

// What a partial device name asks for.
struct Wish {
  std::string type;  // in lower case; empty if open
  int index = kNone;
  bool is_local = true;

  bool contradicts(const Wish& other) const {
    return (!type.empty() && !other.type.empty() && type != other.type) ||
           (index != kNone && other.index != kNone && index != other.index);
  }
};

std::string lowercase(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

Wish parse(const std::string& device, const std::string& job) {
  Wish wish;
  const std::string name = lowercase(device);
  for (std::string_view rest = name; !rest.empty();) {
    std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    if (part.starts_with("device:")) part.remove_prefix(std::string_view("device:").size());
    const std::string_view key = part.substr(0, part.find(':'));
    const std::string_view value = part.substr(std::min(key.size() + 1, part.size()));
    const bool is_open = value.empty() || value == "*";
    if (key == "job" || key == "replica" || key == "task") {
      wish.is_local &= is_open || value == (key == "job" ? lowercase(job) : "0");
    } else if (!key.empty()) {
      if (key != "*") wish.type = key;
      const char* end = value.data() + value.size();
      if (!is_open && (std::from_chars(value.data(), end, wish.index).ptr != end || wish.index < 0))
        wish.type = part;
    }
  }
  return wish;
}

// The node whose reference or handle this one takes, if any.
const Node* owner_of(const Node& node) {
  if (node.inputs.empty()) return nullptr;
  const Output first = node.inputs[back_edge_of(node) == 0 ? 1 : 0];
  const bool takes_state =
      first.dtype() == DType::kResource || (first.info().is_ref && arguments_of(node)[0]->is_ref);
  return takes_state ? first.node : nullptr;
}

// The variable, queue, table or array that the node works on, or else the node.
const Node& root_of(const Node& node) {
  const Node* root = &node;
  while (const Node* owner = owner_of(*root)) root = owner;
  return *root;
}

// The variable whose value the tensor is, if any.
const Node* variable_read_as(Output tensor) {
  const Node* node = tensor.node;
  while (role_of(*node) == Role::kEnter || role_of(*node) == Role::kSwitch ||
         node->type() == "Identity") {
    node = node->inputs[0].node;
  }
  if (node->type() == "ReadVariableOp") node = &root_of(*node);
  return role_of(*node) == Role::kVariable ? node : nullptr;
}

class Placer {
 public:
  Placer(const Graph& graph, const Devices& devices) : graph_(graph), devices_(devices) {}

  Placement place(const Node& node) const {
    const Node& root = root_of(node);
    const std::string& own = request_of(node);
    const std::string& shared = &root == &node ? own : request_of(root);
    Placement placement = grant(node, shared.empty() ? own : shared);
    if (devices_.gpus.empty()) return placement;
    if (&root != &node && role_of(root) == Role::kVariable) placement = place_alone(root);
    if (gpu_form(node) != GpuForm::kDevice || gathers_from_host(node)) placement.gpu = kNone;
    return placement;
  }

 private:
  Placement place_alone(const Node& variable) const {
    Placement placement = grant(variable, request_of(variable));
    if (gpu_form(variable) != GpuForm::kDevice) placement.gpu = kNone;
    return placement;
  }

  // The rows then travel, and not the whole table.
  bool gathers_from_host(const Node& node) const {
    if (!node.type().starts_with("Gather") || node.inputs.empty()) return false;
    const Node* variable = variable_read_as(node.inputs[0]);
    return variable != nullptr && place_alone(*variable).gpu == kNone;
  }

  // The device of a node that it is colocated with, or else its own.
  const std::string& request_of(const Node& node) const {
    constexpr std::string_view kPrefix = "loc:@";
    const Attr* groups = find_attr(node.attrs, "_class");
    if (groups == nullptr || groups->kind() != Attr::Kind::kString) return node.device;
    const Node* chosen = &node;
    for (int i = 0; i < groups->size(); ++i) {
      const std::string_view group = groups->as_string(i);
      const Node* leader =
          group.starts_with(kPrefix) ? graph_.find(group.substr(kPrefix.size())) : nullptr;
      if (leader == nullptr || leader->device.empty() || leader->device == chosen->device) continue;
      const Wish theirs = parse(leader->device, devices_.job);
      const Wish ours = parse(chosen->device, devices_.job);
      if (ours.contradicts(theirs) && !devices_.allow_soft_placement) {
        refuse(node, Code::kInvalidArgument,
               text("Cannot colocate nodes {} and {}: they ask for {} and {}. "
                    "ConfigProto(allow_soft_placement=True) runs both on the latter.",
                    chosen->name, leader->name, chosen->device, leader->device));
      }
      if (!theirs.type.empty() || ours.type.empty()) chosen = leader;
    }
    return chosen->device;
  }

  Placement grant(const Node& node, const std::string& request) const {
    const Wish wish = parse(request, devices_.job);
    const int index = std::max(wish.index, 0);
    const bool has_gpu = (wish.type.empty() || wish.type == "gpu") && index < gpus();
    const bool has_cpu = (wish.type.empty() || wish.type == "cpu") && index < devices_.cpus;
    if (!devices_.allow_soft_placement) {
      if (!wish.is_local || (!has_gpu && !has_cpu)) {
        const bool lacks_gpus = wish.type == "gpu" && gpus() == 0;
        deny(node, request,
             text("this session has only {}{}", available(),
                  lacks_gpus ? " (GPUs are used only with FLOWSTONE_CUDA=1)" : ""));
      }
      if (!has_cpu && gpu_form(node) == GpuForm::kMissing)
        deny(node, request, text("this {} has no GPU form", node.type()));
    }
    return {.gpu = has_gpu ? index : kNone, .cpu = has_cpu ? index : 0};
  }

  int gpus() const { return static_cast<int>(devices_.gpus.size()); }

  std::string available() const {
    const auto up_to = [](int count) { return count > 1 ? text(" to {}", count - 1) : ""; };
    return Placement().name(devices_) + up_to(devices_.cpus) +
           (gpus() > 0 ? " and GPU:0" + up_to(gpus()) : "");
  }

  [[noreturn]] static void deny(const Node& node, const std::string& request,
                                const std::string& reason) {
    refuse(node, Code::kInvalidArgument,
           text("Cannot assign a device for operation {}: it asks for {}, but {}. "
                "ConfigProto(allow_soft_placement=True) runs it elsewhere instead.",
                node.name, request, reason));
  }

  const Graph& graph_;
  const Devices& devices_;
};

}  // namespace

std::string Placement::name(const Devices& devices) const {
  return text("/job:{}/replica:0/task:0/device:{}:{}", devices.job, gpu == kNone ? "CPU" : "GPU",
              gpu == kNone ? cpu : gpu);
}

Placement place(const Node& node, const Graph& graph, const Devices& devices) {
  return devices.keeps_to_host ? Placement() : Placer(graph, devices).place(node);
}

}  // namespace flowstone
