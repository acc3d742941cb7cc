#include "backend/cuda/checks.h"

#include <list>

namespace flowstone::cuda {
namespace {

constexpr int64_t kWords = 512;

}  // namespace

Checks& Checks::of_this_thread(Gpu& gpu) {
  thread_local std::list<Checks> all;
  for (Checks& checks : all) {
    if (&checks.gpu_ == &gpu) return checks;
  }
  return all.emplace_back(gpu);
}

void* Checks::next_word() {
  if (std::ssize(pending_) == kWords) collect();
  if (!words_) words_ = Tensor(DType::kUInt64, {kWords}, &gpu_);
  if (!are_words_clear_) gpu_.fill(words_.address(), 0xff, words_.bytes());
  are_words_clear_ = true;
  return words_.address() + pending_.size() * sizeof kNoOffender;
}

std::optional<LateError> Checks::settle() {
  const auto take = [&] {
    collected_ = 0;
    return std::exchange(first_error_, std::nullopt);
  };
  try {
    collect();
  } catch (...) {
    take();
    throw;
  }
  return take();
}

void Checks::collect() {
  if (pending_.empty()) return;
  const std::vector<Complaint> complaints = std::exchange(pending_, {});
  const int start = std::exchange(collected_, collected_ + static_cast<int>(complaints.size()));
  are_words_clear_ = false;
  std::vector<std::uint64_t> offenders(complaints.size());
  gpu_.download(words_.address(), offenders.data(), offenders.size() * sizeof kNoOffender);
  are_words_clear_ = true;
  for (int i = 0; i < std::ssize(offenders); ++i) {
    if (offenders[i] == kNoOffender) continue;
    are_words_clear_ = false;
    if (first_error_) return;
    try {
      complaints[i](offenders[i]);
      fail(Code::kInternal, "a kernel found a bad value at {}, and the host did not", offenders[i]);
    } catch (const Error& error) {
      first_error_ = LateError{start + i, error};
    }
  }
}

}  // namespace flowstone::cuda
