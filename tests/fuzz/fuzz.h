#pragma once

#include <random>
#include <string>
#include <string_view>

#include "core/error.h"

namespace google::protobuf {
class Message;
}

namespace flowstone::fuzz {

// An Error is the right answer to bad input. Any other exception ends the process, as a finding.
template <class Action>
bool succeeds(Action action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int below(std::size_t count) { return static_cast<int>(engine_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class List>
  const auto& pick(const List& list) {
    return list[below(std::size(list))];
  }

 private:
  std::mt19937 engine_;
};

void read_table(std::string_view input);
void read_checkpoint(std::string_view input);
void read_records(std::string_view input);
// Feeds the input to each parser in the graph that seeds.py left in the working folder.
void run_parsers(std::string_view input);
void run_graph(std::string_view input);

void mutate_bytes(std::string& bytes, Dice& dice);
void mutate_message(google::protobuf::Message& message, Dice& dice);
void mutate_checkpoint(std::string& input, Dice& dice);
void mutate_graph(std::string& input, Dice& dice);

}  // namespace flowstone::fuzz
