#include "core/denormals.h"

namespace flowstone {
namespace {

// C++ has no portable access to this mode. Other processors keep their denormals.
#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
std::uint64_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24;  // FPCR.FZ
std::uint64_t read_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t read_mode() { return 0; }
void write_mode(std::uint64_t /*mode*/) {}
#endif

}  // namespace

bool denormals_are_flushed() { return (read_mode() & kFlushBits) != 0; }

DenormalMode::DenormalMode(bool flush) : previous_(read_mode()) {
  write_mode(flush ? previous_ | kFlushBits : previous_ & ~kFlushBits);
}

DenormalMode::~DenormalMode() { write_mode(previous_); }

}  // namespace flowstone
