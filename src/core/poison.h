#pragma once

// GCC and Clang each have their own way to say that AddressSanitizer is on.
#if defined(__SANITIZE_ADDRESS__)
#define FLOWSTONE_CHECKS_ADDRESSES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define FLOWSTONE_CHECKS_ADDRESSES
#endif
#endif

#ifdef FLOWSTONE_CHECKS_ADDRESSES
#include <sanitizer/asan_interface.h>
#endif

namespace flowstone {

#ifdef FLOWSTONE_CHECKS_ADDRESSES
inline constexpr bool kChecksAddresses = true;
// Until it is unpoisoned, an access to [begin, end) is reported.
inline void poison(const char* begin, const char* end) {
  __asan_poison_memory_region(begin, end - begin);
}
inline void unpoison(const char* begin, const char* end) {
  __asan_unpoison_memory_region(begin, end - begin);
}
#else
inline constexpr bool kChecksAddresses = false;
inline void poison(const char* /*begin*/, const char* /*end*/) {}
inline void unpoison(const char* /*begin*/, const char* /*end*/) {}
#endif

}  // namespace flowstone
