// Device memory, pinned memory and copies. Device memory is protected from the host: work opens
// the pieces that it touches, and they close again when the stream stops.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>

#include "driver/driver.h"

namespace cuda_double {
namespace {

constexpr std::size_t kAddressSpace = std::size_t{1} << 38;
constexpr std::size_t kPiece = std::size_t{1} << 16;
// Every floating type reads this as a NaN, and no index survives it.
constexpr std::uint16_t kPoison = 0x7FFB;

enum class Piece : char { kFresh, kOpen, kHidden };

struct Allocation {
  char* start;
  std::size_t bytes;
  CUcontext context;
  std::vector<Piece> pieces;

  bool holds(const char* address, std::size_t count) const {
    const std::size_t offset = address - start;
    return offset <= bytes && count <= bytes - offset;
  }
};

using Allocations = std::map<const char*, Allocation, std::greater<>>;

struct Memory {
  char* const space = static_cast<char*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  // Addresses are never used twice, so a stale one always faults.
  std::size_t used = kPiece;
  Allocations device;
  Allocations pinned;
  std::set<Allocation*> opened;
  Allocation* latest = nullptr;
};

Memory& memory() {
  static auto& state = *new Memory;
  return state;
}

Allocation* find(Allocations& allocations, const void* address, std::size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  const auto found = allocations.lower_bound(first);
  return found != allocations.end() && found->second.holds(first, bytes) ? &found->second : nullptr;
}

void poison(void* start, std::size_t bytes) {
  std::fill_n(static_cast<std::uint16_t*>(start), bytes / 2, kPoison);
}

void open(Allocation& allocation, std::size_t piece) {
  char* start = allocation.start + piece * kPiece;
  require(mprotect(start, kPiece, PROT_READ | PROT_WRITE) == 0, "the host is out of memory",
          CUDA_ERROR_UNKNOWN);
  if (allocation.pieces[piece] == Piece::kFresh) poison(start, kPiece);
  allocation.pieces[piece] = Piece::kOpen;
  memory().opened.insert(&allocation);
}

[[noreturn]] void refuse(CUresult status, const void* address, std::size_t bytes, const char* why) {
  std::ostringstream text;
  text << bytes << " bytes at " << address << " " << why;
  throw Fault(status, text.str());
}

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void require_device(CUdeviceptr address, std::size_t bytes) {
  require(bytes == 0 || find(memory().device, pointer(address), bytes) != nullptr,
          "the range is not within one allocation of device memory");
}

// Whether the range is pinned. A graph would go on using pageable memory at every launch.
bool check_host(const void* address, std::size_t bytes, CUstream stream) {
  require(!is_device_address(address), "device memory was given as the host's");
  const bool pinned = is_pinned(address, bytes);
  require(pinned || !is_pinned(address, 1), "the range runs past its pinned allocation");
  require(pinned || !own_stream(stream).capture, "a captured copy needs pinned memory",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return pinned;
}

void require_still_pinned(const void* address, std::size_t bytes) {
  require(is_pinned(address, bytes), "the pinned memory has been freed",
          CUDA_ERROR_ILLEGAL_ADDRESS);
}

void upload(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  require_device(to, bytes);
  if (check_host(from, bytes, stream)) {
    submit(stream, {"upload", [=] {
                      require_still_pinned(from, bytes);
                      std::memcpy(translate(pointer(to), bytes, 1), from, bytes);
                    }});
    return;
  }
  // The driver stages pageable memory before it returns.
  submit(stream, {"upload", [=, staged = std::string(static_cast<const char*>(from), bytes)] {
                    std::memcpy(translate(pointer(to), bytes, 1), staged.data(), bytes);
                  }});
}

void download(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  require_device(from, bytes);
  submit(stream, {"download", [=, pinned = check_host(to, bytes, stream)] {
                    if (pinned) require_still_pinned(to, bytes);
                    std::memcpy(to, translate(pointer(from), bytes, 1), bytes);
                  }});
}

template <class T>
void fill(CUdeviceptr to, T value, std::size_t count, CUstream stream) {
  require_device(to, count * sizeof(T));
  require(to % sizeof(T) == 0, "the address is misaligned");
  submit(stream, {"memset", [=] {
                    std::fill_n(translate(static_cast<T*>(pointer(to)), count), count, value);
                  }});
}

void* allocate_pinned(std::size_t bytes) {
  forbid_during_capture();
  require(bytes > 0, "no bytes");
  auto* start = static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  require(start != nullptr, "", CUDA_ERROR_OUT_OF_MEMORY);
  poison(start, bytes);
  memory().pinned[start] = {start, bytes};
  return start;
}

}  // namespace

bool is_device_address(const void* address) {
  return static_cast<std::size_t>(static_cast<const char*>(address) - memory().space) <
         kAddressSpace;
}

bool is_pinned(const void* address, std::size_t bytes) {
  return find(memory().pinned, address, bytes) != nullptr;
}

void* translate(const void* address, std::size_t bytes, std::size_t alignment) {
  auto* first = static_cast<char*>(const_cast<void*>(address));
  if (bytes == 0) return first;
  if ((reinterpret_cast<std::uintptr_t>(address) & (alignment - 1)) != 0) {
    refuse(CUDA_ERROR_MISALIGNED_ADDRESS, address, bytes, "are misaligned");
  }
  Allocation*& allocation = memory().latest;
  if (allocation == nullptr || !allocation->holds(first, bytes)) {
    allocation = find(memory().device, address, bytes);
    if (allocation == nullptr) {
      refuse(CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes,
             is_device_address(address) ? "are out of bounds or freed" : "are not device memory");
    }
    if (allocation->context != running_context()) {
      refuse(CUDA_ERROR_ILLEGAL_ADDRESS, address, bytes, "are another device's");
    }
  }
  const std::size_t offset = first - allocation->start;
  for (std::size_t piece = offset / kPiece; piece * kPiece < offset + bytes; ++piece) {
    if (allocation->pieces[piece] != Piece::kOpen) open(*allocation, piece);
  }
  return first;
}

void hide_device_memory() {
  for (Allocation* allocation : memory().opened) {
    mprotect(allocation->start, allocation->pieces.size() * kPiece, PROT_NONE);
    std::replace(allocation->pieces.begin(), allocation->pieces.end(), Piece::kOpen,
                 Piece::kHidden);
  }
  memory().opened.clear();
  memory().latest = nullptr;
}

}  // namespace cuda_double

using namespace cuda_double;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call("cuMemGetInfo", Needs::kContext, [&] {
    *total = memory_size();
    *free = *total - std::min(*total, current_context()->allocated);
  });
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return call("cuMemAlloc", Needs::kContext, [&] {
    forbid_during_capture();
    require(bytesize > 0, "no bytes");
    Memory& state = memory();
    require(state.space != MAP_FAILED, "no address space could be reserved", CUDA_ERROR_UNKNOWN);
    CUcontext context = current_context();
    const std::size_t pieces = bytesize / kPiece + 2;
    require(bytesize <= memory_size() && context->allocated + bytesize <= memory_size() &&
                state.used + pieces * kPiece <= kAddressSpace,
            "", CUDA_ERROR_OUT_OF_MEMORY);
    char* start = state.space + state.used;
    state.used += pieces * kPiece;
    state.device[start] = {start, bytesize, context, std::vector(pieces, Piece::kFresh)};
    context->allocated += bytesize;
    *dptr = reinterpret_cast<CUdeviceptr>(start);
  });
}

// Does not wait for pending work, since CUDA does not promise to.
CUresult cuMemFree(CUdeviceptr dptr) {
  return call("cuMemFree", Needs::kContext, [&] {
    forbid_during_capture();
    const auto node = memory().device.extract(static_cast<char*>(pointer(dptr)));
    require(!node.empty(), "this is not the start of an allocation");
    const Allocation& allocation = node.mapped();
    allocation.context->allocated -= allocation.bytes;
    madvise(allocation.start, allocation.pieces.size() * kPiece, MADV_DONTNEED);
  });
}

CUresult cuMemAllocHost(void** pp, size_t bytesize) {
  return call("cuMemAllocHost", Needs::kContext, [&] { *pp = allocate_pinned(bytesize); });
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned /*Flags*/) {
  return call("cuMemHostAlloc", Needs::kContext, [&] { *pp = allocate_pinned(bytesize); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned Flags) {
  return call("cuMemHostGetDevicePointer", Needs::kContext, [&] {
    require(Flags == 0 && is_pinned(p, 1), "the memory is not pinned, or flags are set");
    *pdptr = reinterpret_cast<CUdeviceptr>(p);
  });
}

CUresult cuMemFreeHost(void* p) {
  return call("cuMemFreeHost", Needs::kContext, [&] {
    forbid_during_capture();
    require(memory().pinned.erase(static_cast<char*>(p)) == 1, "this is no pinned allocation");
    std::free(p);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount,
                           CUstream hStream) {
  return call("cuMemcpyHtoDAsync", Needs::kContext,
              [&] { upload(dstDevice, srcHost, ByteCount, hStream); });
}

CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  return call("cuMemcpyDtoHAsync", Needs::kContext,
              [&] { download(dstHost, srcDevice, ByteCount, hStream); });
}

// From pageable memory, this may return before the bytes have arrived.
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
  return call("cuMemcpyHtoD", Needs::kContext, [&] {
    forbid_during_capture();
    upload(dstDevice, srcHost, ByteCount, nullptr);
    if (is_pinned(srcHost, ByteCount)) wait_for(own_stream(nullptr));
  });
}

CUresult cuMemcpyDtoH(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  return call("cuMemcpyDtoH", Needs::kContext, [&] {
    forbid_during_capture();
    download(dstHost, srcDevice, ByteCount, nullptr);
    wait_for(own_stream(nullptr));
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  return call("cuMemcpyDtoDAsync", Needs::kContext, [&] {
    require_device(dstDevice, ByteCount);
    require_device(srcDevice, ByteCount);
    require(dstDevice + ByteCount <= srcDevice || srcDevice + ByteCount <= dstDevice,
            "the ranges overlap");
    submit(hStream, {"copy", [=] {
                       std::memcpy(translate(pointer(dstDevice), ByteCount, 1),
                                   translate(pointer(srcDevice), ByteCount, 1), ByteCount);
                     }});
  });
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  return call("cuMemsetD8Async", Needs::kContext, [&] { fill(dstDevice, uc, N, hStream); });
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned ui, size_t N, CUstream hStream) {
  return call("cuMemsetD32Async", Needs::kContext, [&] { fill(dstDevice, ui, N, hStream); });
}
