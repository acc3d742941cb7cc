// Shuffling through a buffer, with the draws that give TensorFlow's order.

#include <deque>
#include <random>

#include "backend/word_reader.h"
#include "runtime/data/sequences.h"

namespace flowstone::data {
namespace {

WordReader words_from(std::uint64_t seed, std::uint64_t seed2) {
  return WordReader({.key = seed, .counter_high = seed2});
}

Shuffling seeded(Shuffling how) {
  if (how.seed != 0 || how.seed2 != 0) return how;
  std::random_device entropy;
  std::uniform_int_distribution<int64_t> any;
  return {how.buffer_size, any(entropy), any(entropy)};
}

class Shuffle final : public Iterator {
 public:
  Shuffle(IteratorPtr input, int64_t buffer_size, std::shared_ptr<WordReader> words)
      : input_(std::move(input)), buffer_size_(buffer_size), words_(std::move(words)) {}

  bool next(Element& element, Pull& pull) override {
    while (input_ && std::ssize(buffer_) < buffer_size_) {
      if (!input_->next(element, pull)) {
        input_.reset();
        break;
      }
      buffer_.push_back(std::move(element));
      if (std::ssize(buffer_) < buffer_size_) pull.check();
    }
    if (buffer_.empty()) return false;
    buffer_.front().swap(buffer_[words_->word() % buffer_.size()]);
    element = std::move(buffer_.front());
    buffer_.pop_front();
    return true;
  }

 private:
  IteratorPtr input_;
  int64_t buffer_size_;
  std::shared_ptr<WordReader> words_;
  std::deque<Element> buffer_;
};

// Gives each iterator its seeds, from one stream for each path.
class Seeds : public Resource {
 public:
  WordReader next(const std::string& path, const Shuffling& how) {
    const std::lock_guard lock(mutex_);
    WordReader& words = streams_.try_emplace(path, words_from(how.seed, how.seed2)).first->second;
    const std::uint32_t seed = words.word();
    return words_from(seed, words.word());
  }

 private:
  std::mutex mutex_;
  std::map<std::string, WordReader> streams_;
};

}  // namespace

Source shuffle(Source input, Shuffling how, int64_t epochs) {
  return [input = std::move(input), how = seeded(how), epochs](const Scope& scope) {
    const auto words = std::make_shared<WordReader>(words_from(how.seed, how.seed2));
    const Source epoch = [=](const Scope& within) -> IteratorPtr {
      return std::make_unique<Shuffle>(input(within), how.buffer_size, words);
    };
    return epochs == 1 ? epoch(scope) : repeat(epoch, epochs)(scope);
  };
}

Source reshuffle(Source input, Shuffling how, std::string name) {
  // A seeded dataset that a function makes anew for each epoch goes on where the last one stopped.
  const Handle own = how.seed == 0 && how.seed2 == 0 ? std::make_shared<Seeds>() : nullptr;
  return [input = std::move(input), how = seeded(how), name = std::move(name),
          own](const Scope& scope) {
    const Handle seeds =
        own ? own
            : scope.pipeline.state_of(name, []() -> Handle { return std::make_shared<Seeds>(); });
    const auto words =
        std::make_shared<WordReader>(static_cast<Seeds&>(*seeds).next(scope.path, how));
    return IteratorPtr(std::make_unique<Shuffle>(input(scope), how.buffer_size, words));
  };
}

}  // namespace flowstone::data
