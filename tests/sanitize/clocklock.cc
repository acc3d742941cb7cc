// Clang 14's ThreadSanitizer does not see the lock that timed_mutex::try_lock_for takes, and would
// report a race on all that it guards. This takes the same lock by a call that it does see.

#include <pthread.h>

#include <ctime>

extern "C" [[gnu::visibility("default")]] int pthread_mutex_clocklock(  // NOLINT(readability-*)
    pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline) noexcept {
  constexpr long long kSecond = 1'000'000'000;
  const auto now = [](clockid_t which) {
    timespec time{};
    clock_gettime(which, &time);
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const long long end =
      deadline->tv_sec * kSecond + deadline->tv_nsec - now(clock) + now(CLOCK_REALTIME);
  const timespec by_the_wall{end / kSecond, end % kSecond};
  return pthread_mutex_timedlock(mutex, &by_the_wall);
}
