#pragma once

// Datasets that start a pipeline.

#include "formats/byte_stream.h"
#include "runtime/data/dataset.h"

namespace flowstone::data {

using Elements = std::shared_ptr<const std::vector<Element>>;

Source listed(Elements elements);
Source range(int64_t start, int64_t stop, int64_t step);
// The slices of each element's components along their first axis.
Source unbatch(Source input);
// How many slices that gives for `element`.
int64_t count_slices(const Element& element);
// Each element is the indices, values and shape of one row.
Source sparse_rows(Tensor indices, Tensor values, Tensor dense_shape);
// `start` gives the argument of the other two. `next` ends the dataset with an OutOfRange error.
Source generator(Closure start, Closure next, Closure finish);

// After an error in a file, these go on with the next one.
struct Files {
  Tensor names;
  Compression compression = Compression::kNone;
};
struct FixedLayout {
  int64_t header;
  int64_t record;
  int64_t footer;
};
struct CsvLayout {
  char delimiter;
  bool use_quotes;
  bool has_header;
};
Source csv_records(Files files, CsvLayout layout);
Source text_lines(Files files);
Source records(Files files);
Source fixed_length_records(Files files, FixedLayout layout);

}  // namespace flowstone::data
