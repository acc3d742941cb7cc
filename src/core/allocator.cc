#include "core/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "core/error.h"
#include "core/poison.h"
#include "core/quotas.h"

namespace flowstone {
namespace {

// Below this, malloc's per-thread cache is faster than a shared pool.
constexpr std::size_t kSmallestPooled = 1024;
// From here on blocks are mapped, so that freeing one really shrinks the process.
constexpr std::size_t kSmallestMapped = std::size_t{256} << 10;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kAlwaysKept = std::size_t{32} << 20;
constexpr int kLentClasses = 8;  // a block may stand in for one of a quarter its size
// Blocks up to this size wait on a shelf, which holds about as much as a core's caches do.
constexpr std::size_t kLargestShelved = std::size_t{256} << 10;
constexpr std::size_t kShelfBytes = std::size_t{2} << 20;
constexpr std::size_t kCacheLine = 64;

// Four sizes for each power of two waste at most a fifth of a block.
constexpr int class_of(std::size_t bytes) {
  const int shift = static_cast<int>(std::bit_width(bytes - 1)) - 3;
  return 4 * shift + static_cast<int>((bytes - 1) >> shift) - 4;
}

std::size_t size_of_class(int size_class) {
  return static_cast<std::size_t>(size_class % 4 + 5) << (size_class / 4);
}

void* system_allocate(std::size_t bytes) {
  if (bytes < kSmallestMapped) return std::aligned_alloc(64, bytes);
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void system_free(void* block, std::size_t bytes) {
  if (bytes < kSmallestMapped) {
    std::free(block);
  } else {
    munmap(block, bytes);
  }
}

// AddressSanitizer sees an overrun or a late use only in a block of its own, of the exact size.
void* allocate_unpooled(std::size_t bytes) {
  static const std::size_t limit = usable_memory();
  void* block = nullptr;
  return bytes > limit || posix_memalign(&block, 64, bytes) != 0 ? nullptr : block;
}

class Pool {
 public:
  std::mutex& mutex() { return mutex_; }

  void* take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    // Linux would promise more than it has, and kill the process when that is touched.
    if (bytes > room()) limit_ = usable_memory();  // a container can be given more
    if (bytes > room()) return nullptr;
    const int size_class = class_of(bytes);
    std::size_t size = size_of_class(size_class);
    void* block = pop(size_class);
    // Sizes that no longer recur must not pile up.
    const std::size_t most_kept = std::max({kAlwaysKept, peak_, in_use_ + size});
    if (block == nullptr && kept_ > most_kept && size >= kSmallestMapped) {
      block = lend_larger(size_class, size);
    }
    if (block == nullptr) {
      trim_to(std::min(most_kept, (room() - bytes) / 2));
      block = system_allocate(size);
    }
    if (block == nullptr) {
      trim_to(0);
      block = system_allocate(size);
    }
    if (block == nullptr) return nullptr;
    asked_ += bytes;
    in_use_ += size;
    peak_ = std::max(peak_, in_use_);
    return block;
  }

  void give(void* block, std::size_t bytes) {
    int size_class = class_of(bytes);
    const std::lock_guard lock(mutex_);
    if (const auto loan = lent_.extract(block)) size_class = loan.mapped();
    *static_cast<void**>(block) = free_[size_class];
    free_[size_class] = block;
    asked_ -= bytes;
    in_use_ -= size_of_class(size_class);
    kept_ += size_of_class(size_class);
  }

  void release() {
    const std::lock_guard lock(mutex_);
    trim_to(0);
    peak_ = in_use_;
  }

 private:
  std::size_t room() const { return limit_ - std::min(limit_, asked_); }

  void* pop(int size_class) {
    void* block = free_[size_class];
    if (block == nullptr) return nullptr;
    free_[size_class] = *static_cast<void**>(block);
    kept_ -= size_of_class(size_class);
    return block;
  }

  // When sizes change from step to step, this saves faulting in new pages each time.
  void* lend_larger(int size_class, std::size_t& size) {
    const int end = std::min<int>(size_class + kLentClasses + 1, std::ssize(free_));
    for (int larger = size_class + 1; larger < end; ++larger) {
      if (free_[larger] == nullptr) continue;
      lent_.emplace(free_[larger], larger);
      size = size_of_class(larger);
      return pop(larger);
    }
    return nullptr;
  }

  // Of the mapped blocks the smallest go first, since larger ones can stand in for them.
  void trim_to(std::size_t limit) {
    for (int i = class_of(kSmallestMapped); kept_ > limit; ++i) {
      const int size_class = i % static_cast<int>(free_.size());
      while (kept_ > limit && free_[size_class] != nullptr) {
        system_free(pop(size_class), size_of_class(size_class));
      }
    }
  }

  std::mutex mutex_;
  std::array<void*, 192> free_ = {};  // lists threaded through the blocks themselves
  std::map<void*, int> lent_;         // blocks in use for a smaller size, with their own classes
  std::size_t limit_ = usable_memory();
  std::size_t asked_ = 0;  // of what is in use; the rest of a block is never touched
  std::size_t in_use_ = 0;
  std::size_t peak_ = 0;
  std::size_t kept_ = 0;
};

// Small free blocks that one thread has used, and that its core's cache probably still holds. A
// block starts with a label, so that it returns to its shelf whichever thread frees it.
class alignas(kCacheLine) Shelf {
 public:
  std::mutex& mutex() { return mutex_; }

  void* take(std::size_t bytes, Pool& pool) {
    const int size_class = class_of(bytes + sizeof(Label));
    std::unique_lock lock(mutex_);
    Label* label = free_[size_class];
    if (label != nullptr) {
      free_[size_class] = label->next;
      kept_ -= size_of_class(size_class);
      return label + 1;
    }
    lock.unlock();
    void* block = pool.take(size_of_class(size_class));
    return block != nullptr ? new (block) Label{this, nullptr} + 1 : nullptr;
  }

  static void give(void* block, std::size_t bytes, Pool& pool) {
    const int size_class = class_of(bytes + sizeof(Label));
    Label* label = static_cast<Label*>(block) - 1;
    Shelf& shelf = *label->shelf;
    const std::lock_guard lock(shelf.mutex_);
    if (shelf.kept_ >= kShelfBytes) shelf.clear(pool);
    label->next = std::exchange(shelf.free_[size_class], label);
    shelf.kept_ += size_of_class(size_class);
  }

  // The mutex must be held.
  void clear(Pool& pool) {
    for (int size_class = 0; kept_ > 0; ++size_class) {
      while (Label* label = free_[size_class]) {
        free_[size_class] = label->next;
        kept_ -= size_of_class(size_class);
        pool.give(label, size_of_class(size_class));
      }
    }
  }

 private:
  struct alignas(kCacheLine) Label {
    Shelf* shelf;
    Label* next;
  };

  std::mutex mutex_;
  std::size_t kept_ = 0;
  std::array<Label*, class_of(kLargestShelved + sizeof(Label)) + 1> free_ = {};
};

class Heap {
 public:
  static Heap& instance() {
    // Never destroyed: tensors may be freed while the process exits.
    static Heap* const heap = [] {
      const auto unlock = [] { instance().for_mutexes(&std::mutex::unlock); };
      pthread_atfork([] { instance().for_mutexes(&std::mutex::lock); }, unlock, unlock);
      return new Heap;
    }();
    return *heap;
  }

  void* take(std::size_t bytes) {
    if (bytes > kLargestShelved) return pool_.take(bytes);
    thread_local Shelf* own = nullptr;
    if (own == nullptr) own = &shelves_[threads_++ % shelves_.size()];
    return own->take(bytes, pool_);
  }

  void give(void* block, std::size_t bytes) {
    if (bytes > kLargestShelved) return pool_.give(block, bytes);
    Shelf::give(block, bytes, pool_);
  }

  void release() {
    for (Shelf& shelf : shelves_) {
      const std::lock_guard lock(shelf.mutex());
      shelf.clear(pool_);
    }
    pool_.release();
  }

 private:
  void for_mutexes(void (std::mutex::*action)()) {
    for (Shelf& shelf : shelves_) (shelf.mutex().*action)();
    (pool_.mutex().*action)();
  }

  std::array<Shelf, 32> shelves_;  // shared if there are more threads
  std::atomic<std::size_t> threads_ = 0;
  Pool pool_;
};

}  // namespace

void* allocate(std::size_t bytes) {
  void* block = bytes < kSmallestPooled ? std::malloc(std::max<std::size_t>(bytes, 1))
                : kChecksAddresses      ? allocate_unpooled(bytes)
                                        : Heap::instance().take(bytes);
  if (block == nullptr) fail(Code::kResourceExhausted, "out of memory for {} bytes", bytes);
  return block;
}

void deallocate(void* block, std::size_t bytes) noexcept {
  if (bytes < kSmallestPooled || kChecksAddresses) {
    std::free(block);
  } else {
    Heap::instance().give(block, bytes);
  }
}

void release_unused_memory() noexcept { Heap::instance().release(); }

}  // namespace flowstone
