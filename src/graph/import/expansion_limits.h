#pragma once

#include <unordered_map>

#include "graph/import/draft.h"

// A few bytes of a file can ask for gigabytes. These refuse that before anything is allocated.

namespace flowstone::importing {

// A constant that lists too few values repeats the last.
void check_size_of_constants(const proto::GraphDef& file);

// The outputs of a file's nodes, beyond the few that any node may have.
class OutputCount {
 public:
  // Those that attrs such as num_split ask for.
  void count_declared(const Draft& draft);
  // An unknown op has as many as its consumers claim.
  void count_used(const Draft& source, int index);

 private:
  void add(int64_t outputs);

  int64_t total_ = 0;
  std::unordered_map<std::string, int> highest_used_;  // by the node's name
};

}  // namespace flowstone::importing
