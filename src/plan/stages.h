#pragma once

#include <optional>
#include <vector>

#include "plan/subgraph.h"

namespace flowstone {

// A request as two: the first takes elements from iterators, and the second is fed them. The second
// thus gets plans for the shapes of the elements, which the graph does not know.
struct Stages {
  Request first;              // with the feeds of the whole, and the elements as fetches
  Request second;             // with the feeds of the whole, and then the elements
  std::vector<Shape> shapes;  // of the elements, as far as the iterators declare them
};

// Nothing unless the iterators can go first without passing a write or another barrier.
std::optional<Stages> split_into_stages(const Subgraph& subgraph, const Request& request);

}  // namespace flowstone
