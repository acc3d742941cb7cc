#include "backend/cuda/cuda.h"

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "backend/cuda/compiler.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/driver.h"

namespace flowstone::cuda {
namespace {

struct Card {
  int ordinal = 0;
  GpuInfo info;
  std::size_t memory_limit = 0;
  const CudaBackend* backend = nullptr;  // null until its first use
};

struct Machine {
  std::mutex mutex;
  std::function<std::vector<std::string>()> folders;
  std::atomic<bool> surveyed = false;
  std::vector<Card> cards;
  std::string why_none;
};

Machine& machine() {
  static auto* the_machine = new Machine;
  return *the_machine;
}

GpuInfo describe(int ordinal) {
  const Driver& api = driver();
  CUdevice device = 0;
  check(api.cuDeviceGet(&device, ordinal), "cuDeviceGet");
  GpuInfo info;
  std::array<char, 256> name{};
  check(api.cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
  info.name = name.data();
  check(api.cuDeviceGetPCIBusId(name.data(), name.size() - 1, device), "cuDeviceGetPCIBusId");
  info.pci_bus_id = name.data();
  check(api.cuDeviceTotalMem(&info.memory, device), "cuDeviceTotalMem");
  const auto read = [&](int& value, CUdevice_attribute attribute) {
    check(api.cuDeviceGetAttribute(&value, attribute, device), "cuDeviceGetAttribute");
  };
  read(info.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  read(info.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  read(info.multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return info;
}

// Throws the reason if none is usable.
std::vector<Card> find_cards() {
  const Driver& api = driver();
  int version = 0;
  check(api.cuDriverGetVersion(&version), "cuDriverGetVersion");
  // Within a major version, compiled kernels and the libraries run on older drivers too.
  require(version / 1000 >= CUDA_VERSION / 1000,
          "NVIDIA's driver supports CUDA {}.{}, and this build needs one for CUDA {}",
          version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
  int count = 0;
  if (const CUresult status = api.cuInit(0); status != CUDA_ERROR_NO_DEVICE) {
    check(status, "starting NVIDIA's driver");
    check(api.cuDeviceGetCount(&count), "cuDeviceGetCount");
  }
  require(count > 0, "NVIDIA's driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them all");
  std::vector<Card> cards;
  GpuInfo info;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    info = describe(ordinal);
    if (architecture_for(info) != 0) cards.push_back({ordinal, info, info.memory});
  }
  require(!cards.empty(), "NVRTC {} cannot compile for {}, whose compute capability is {}.{}",
          CUDA_VERSION / 1000, info.name, info.major, info.minor);
  return cards;
}

Machine& surveyed_machine() {
  Machine& self = machine();
  if (self.surveyed || is_forked_child()) return self;
  const char* setting = std::getenv("FLOWSTONE_CUDA");
  const bool wanted = setting != nullptr && std::string_view(setting) == "1";
  std::unique_lock lock(self.mutex);
  std::vector<std::string> folders;
  if (wanted && self.folders) {
    const auto find_folders = self.folders;
    lock.unlock();  // it may wait for Python's lock
    folders = find_folders();
    lock.lock();
  }
  if (self.surveyed) return self;
  try {
    require(wanted, "GPUs are used only when FLOWSTONE_CUDA=1 is set");
    library_folders() = std::move(folders);
    self.cards = find_cards();
  } catch (const Error& error) {
    self.why_none = error.what();
  }
  self.surveyed = true;
  return self;
}

Card& card_at(int index) {
  Machine& self = surveyed_machine();
  refuse_forked_child();
  require(!self.cards.empty(), "there is no GPU {}: {}", index, self.why_none);
  require(index >= 0 && index < std::ssize(self.cards), "there is no GPU {}, as only {} are usable",
          index, self.cards.size());
  return self.cards[index];
}

}  // namespace

int gpu_count() {
  return is_forked_child() ? 0 : static_cast<int>(surveyed_machine().cards.size());
}

std::string why_no_gpu() {
  const std::string& reason = surveyed_machine().why_none;
  return reason.empty() && is_forked_child() ? kForkedChild : reason;
}

const GpuInfo& gpu_info(int index) { return card_at(index).info; }

const Backend& gpu_backend(int index) {
  Card& card = card_at(index);
  const std::lock_guard lock(machine().mutex);
  if (card.backend == nullptr) {
    auto* gpu = new Gpu(card.ordinal, card.info);
    gpu->set_memory_limit(card.memory_limit);
    card.backend = new CudaBackend(*gpu);
  }
  return *card.backend;
}

GpuCounters gpu_counters(int index) {
  const Card& card = card_at(index);
  const std::lock_guard lock(machine().mutex);
  return card.backend != nullptr ? card.backend->gpu().counters() : GpuCounters{};
}

std::size_t memory_limit(int index) {
  const Card& card = card_at(index);
  const std::lock_guard lock(machine().mutex);
  return card.memory_limit;
}

void set_memory_limit(int index, std::size_t bytes) {
  Card& card = card_at(index);
  const std::lock_guard lock(machine().mutex);
  card.memory_limit = bytes;
  if (card.backend != nullptr) card.backend->gpu().set_memory_limit(bytes);
}

void set_library_folders(std::function<std::vector<std::string>()> folders) {
  const std::lock_guard lock(machine().mutex);
  machine().folders = std::move(folders);
}

}  // namespace flowstone::cuda
