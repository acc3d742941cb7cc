#pragma once

#include <cstddef>

namespace flowstone {

// Memory for tensors and scratch space. Freed blocks are kept for reuse, so a repeated step asks
// the system for nothing. Blocks of a kilobyte or more are aligned to 64 bytes, others to 16.
// Throws ResourceExhausted, also before the blocks in use would together exceed usable_memory().
void* allocate(std::size_t bytes);
void deallocate(void* block, std::size_t bytes) noexcept;

// Gives the kept blocks back to the system.
void release_unused_memory() noexcept;

}  // namespace flowstone
