#pragma once

#include <string>
#include <vector>

#include "runtime/data/dataset.h"

namespace flowstone {

struct CsvFormat {
  std::string delimiter;
  bool use_quotes = true;
  std::string missing;
  Dims selected;                 // empty for all columns
  std::vector<Tensor> defaults;  // of each column's type; empty if it has none
};

// The fields of each record that `records` gives, as scalars. Throws if the format is invalid.
data::Source csv_rows(data::Source records, CsvFormat format);

}  // namespace flowstone
