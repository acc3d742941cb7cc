// The ops that parse Examples and SequenceExamples. They differ in where they take their keys from.

#include <algorithm>

#include "core/contains.h"
#include "ops/text/common.h"
#include "ops/text/example.h"
#include "ops/text/feature_column.h"

namespace flowstone {
namespace {

using Keys = std::vector<std::string_view>;

// The attrs that describe one map's features. Its outputs are the sparse features' indices, their
// values, their shapes, and then the dense features.
struct Section {
  FeatureMap map;
  std::string_view sparse_types;
  std::string_view dense_types;
  std::string_view dense_shapes;
};

constexpr Section kFeatures = {FeatureMap::kFeatures, "sparse_types", "Tdense", "dense_shapes"};
constexpr Section kContext = {FeatureMap::kFeatures, "context_sparse_types", "Tcontext_dense",
                              "context_dense_shapes"};
constexpr Section kLists = {FeatureMap::kFeatureLists, "feature_list_sparse_types",
                            "feature_list_dense_types", "feature_list_dense_shapes"};

bool has_any_length(const Shape& shape) { return shape.rank() > 0 && shape[0] == kUnknown; }

void require_count(const ShapeContext& c, std::string_view name, std::string_view list) {
  const Attr& attr = c.attr(name);
  const int64_t count = attr.is_list() ? attr.size() : attr.as_int();
  require(count == c.attr(list).size(), "{} counts {} features, but {} has {}", name, count, list,
          c.attr(list).size());
}

// Sets the outputs from `output` on, and gives the index after them.
int section_shapes(ShapeContext& c, const Section& section, const Shape& batch, int output) {
  require_count(c, section.dense_shapes, section.dense_types);
  const bool has_steps = section.map == FeatureMap::kFeatureLists;
  const Shape outer = has_steps ? batch + Shape{kUnknown} : batch;
  const int64_t rank = outer.has_rank() ? outer.rank() + 1 : kUnknown;
  for (const Shape& shape : {Shape{kUnknown, rank}, Shape{kUnknown}, Shape{rank}}) {
    for (int i = 0; i < c.attr(section.sparse_types).size(); ++i) c.set_output(output++, shape);
  }
  for (int i = 0; i < c.attr(section.dense_shapes).size(); ++i) {
    const Shape& shape = c.attr(section.dense_shapes).as_shape(i);
    require(shape.slice(!has_steps && has_any_length(shape) ? 1 : 0).is_known(),
            "the shape {} of a dense feature is not fully known", shape);
    c.set_output(output++, outer + shape);
  }
  return output;
}

void example_shape(ShapeContext& c) {
  require_count(c, "Nsparse", "sparse_types");
  require_count(c, "Ndense", "Tdense");
  c.with_rank(1, 1);
  section_shapes(c, kFeatures, c.with_rank(0, 1), 0);
}

void example_v2_shape(ShapeContext& c) {
  require_count(c, "num_sparse", "sparse_types");
  require_count(c, "ragged_split_types", "ragged_value_types");
  require(c.input(0).rank() <= 1, "serialized must be a scalar or a vector");
  for (int i = section_shapes(c, kFeatures, c.input(0), 0); i < c.num_outputs(); ++i)
    c.set_output(i, {kUnknown});
}

void single_example_shape(ShapeContext& c) {
  require_count(c, "num_sparse", "sparse_types");
  section_shapes(c, kFeatures, c.with_rank(0, 0), 0);
}

template <int kBatchRank>
void sequence_shape(ShapeContext& c) {
  require_count(c, "Ncontext_sparse", kContext.sparse_types);
  require_count(c, "Ncontext_dense", kContext.dense_types);
  require_count(c, "Nfeature_list_sparse", kLists.sparse_types);
  require_count(c, "Nfeature_list_dense", kLists.dense_types);
  const Shape batch = c.with_rank(0, kBatchRank);
  const int lengths = section_shapes(c, kLists, batch, section_shapes(c, kContext, batch, 0));
  for (int i = lengths; i < c.num_outputs(); ++i) c.set_output(i, batch);
}

Keys keys_in_inputs(const KernelContext& k, int first, int count) {
  Keys keys;
  for (int i = first; i < first + count; ++i) {
    for (const std::string& key : k.input(i).elements<std::string>()) keys.emplace_back(key);
  }
  return keys;
}

Keys keys_in_attrs(const KernelContext& k, std::initializer_list<std::string_view> names) {
  Keys keys;
  for (const std::string_view name : names) {
    const Attr& attr = k.attr(name);
    for (int i = 0; i < attr.size(); ++i) keys.emplace_back(attr.as_string(i));
  }
  return keys;
}

// Parses input 0 into the outputs, one section after another. Keys are listed sparse ones first.
class Parser {
 public:
  Parser(KernelContext& k, std::span<const std::string> names)
      : k_(k), batch_{k.input(0).rank() == 1, names} {
    require(names.empty() || std::ssize(names) == k.input(0).size(),
            "there are {} names for {} examples", names.size(), k.input(0).size());
  }

  void features(const Section& section, const Keys& keys, int first_default) {
    parse(section, keys, [&](const FeatureColumn& column, const Shape& shape, int i, auto) {
      const Tensor& fallback = k_.input(first_default + i);
      return has_any_length(shape) ? column.padded(shape.slice(1), fallback)
                                   : column.fixed(shape, fallback);
    });
  }

  void lists(const Keys& keys, const Keys& optional) {
    const int lengths = k_.num_outputs() - k_.attr(kLists.dense_types).size();
    parse(kLists, keys, [&](const FeatureColumn& column, const Shape& shape, int i, auto key) {
      if (batch_.is_batch) k_.set_output(lengths + i, column.sequence_lengths());
      return column.sequences(shape, contains(optional, key));
    });
  }

  void ragged(const Keys& keys) {
    const int count = k_.attr("ragged_value_types").size();
    require(std::ssize(keys) == count, "there are {} keys for {} features", keys.size(), count);
    if (count == 0) return;
    const FeatureIndex index(k_.input(0).elements<std::string>(), FeatureMap::kFeatures, keys);
    for (int i = 0; i < count; ++i, ++output_) {
      const FeatureColumn column(keys[i], k_.output_dtype(output_), index.entries(i), false,
                                 batch_);
      set_parts(column.ragged(k_.output_dtype(output_ + count)), count);
    }
  }

 private:
  using Dense = FunctionRef<Tensor(const FeatureColumn&, const Shape&, int, std::string_view)>;

  void parse(const Section& section, const Keys& keys, Dense dense) {
    const int sparse = k_.attr(section.sparse_types).size();
    const Attr& shapes = k_.attr(section.dense_shapes);
    require(std::ssize(keys) == sparse + shapes.size(), "there are {} keys for {} features",
            keys.size(), sparse + shapes.size());
    const FeatureIndex index(k_.input(0).elements<std::string>(), section.map, keys);
    const auto column = [&](int key, int output) {
      return FeatureColumn(keys[key], k_.output_dtype(output), index.entries(key),
                           section.map == FeatureMap::kFeatureLists, batch_);
    };
    for (int i = 0; i < sparse; ++i, ++output_)
      set_parts(column(i, output_ + sparse).sparse(), sparse);
    output_ += 2 * sparse;
    for (int i = 0; i < shapes.size(); ++i, ++output_) {
      const int key = sparse + i;
      k_.set_output(output_, dense(column(key, output_), shapes.as_shape(i), i, keys[key]));
    }
  }

  void set_parts(std::span<const Tensor> parts, int stride) {
    for (int i = 0; i < std::ssize(parts); ++i) k_.set_output(output_ + i * stride, parts[i]);
  }

  KernelContext& k_;
  FeatureColumn::Batch batch_;
  int output_ = 0;
};

void parse_example(KernelContext& k) {
  const int count = k.attr("sparse_types").size() + k.attr("Tdense").size();
  Parser(k, k.input(1).elements<std::string>())
      .features(kFeatures, keys_in_inputs(k, 2, count), 2 + count);
}

void parse_example_v2(KernelContext& k) {
  Parser parser(k, k.input(1).elements<std::string>());
  parser.features(kFeatures, keys_in_inputs(k, 2, 2), 5);
  parser.ragged(keys_in_inputs(k, 4, 1));
}

void parse_single_example(KernelContext& k) {
  Parser(k, {}).features(kFeatures, keys_in_attrs(k, {"sparse_keys", "dense_keys"}), 1);
}

void parse_sequence_example(KernelContext& k) {
  Parser parser(k, k.input(1).elements<std::string>());
  parser.features(kContext, keys_in_attrs(k, {"context_sparse_keys", "context_dense_keys"}), 2);
  parser.lists(keys_in_attrs(k, {"feature_list_sparse_keys", "feature_list_dense_keys"}),
               keys_in_attrs(k, {"feature_list_dense_missing_assumed_empty"}));
}

void parse_single_sequence_example(KernelContext& k) {
  const int context = k.attr(kContext.sparse_types).size() + k.attr(kContext.dense_types).size();
  const int lists = k.attr(kLists.sparse_types).size() + k.attr(kLists.dense_types).size();
  Parser parser(k, k.input(k.num_inputs() - 1).elements<std::string>());
  parser.features(kContext, keys_in_inputs(k, 2, context), 2 + context + lists);
  parser.lists(keys_in_inputs(k, 2 + context, lists), keys_in_inputs(k, 1, 1));
}

#define FEATURE_TYPES "list({float32, int64, string})"
#define SEQUENCE_RESULTS                                                                           \
  "context_sparse_indices: Ncontext_sparse * int64, context_sparse_values: context_sparse_types, " \
  "context_sparse_shapes: Ncontext_sparse * int64, context_dense_values: Tcontext_dense, "         \
  "feature_list_sparse_indices: Nfeature_list_sparse * int64, "                                    \
  "feature_list_sparse_values: feature_list_sparse_types, "                                        \
  "feature_list_sparse_shapes: Nfeature_list_sparse * int64, "                                     \
  "feature_list_dense_values: feature_list_dense_types"
#define SEQUENCE_ATTRS                                                                 \
  "Ncontext_sparse: int = 0; Ncontext_dense: int = 0; Nfeature_list_sparse: int = 0; " \
  "Nfeature_list_dense: int = 0; context_sparse_types: " FEATURE_TYPES                 \
  " = []; "                                                                            \
  "Tcontext_dense: " FEATURE_TYPES " = []; feature_list_dense_types: " FEATURE_TYPES   \
  " = []; "                                                                            \
  "context_dense_shapes: list(shape) = []; feature_list_sparse_types: " FEATURE_TYPES  \
  " = []; "                                                                            \
  "feature_list_dense_shapes: list(shape) = []"

const OpDef kOps[] = {
    {.signature = "ParseExample(serialized: string, names: string, sparse_keys: Nsparse * string, "
                  "dense_keys: Ndense * string, dense_defaults: Tdense) -> "
                  "(sparse_indices: Nsparse * int64, sparse_values: sparse_types, "
                  "sparse_shapes: Nsparse * int64, dense_values: Tdense); Nsparse: int; "
                  "Ndense: int; sparse_types: " FEATURE_TYPES "; Tdense: " FEATURE_TYPES
                  "; dense_shapes: list(shape)",
     .shape = example_shape,
     .gradient = no_gradient,
     .kernel = parse_example},
    {.signature = "ParseExampleV2(serialized: string, names: string, sparse_keys: string, "
                  "dense_keys: string, ragged_keys: string, dense_defaults: Tdense) -> "
                  "(sparse_indices: num_sparse * int64, sparse_values: sparse_types, "
                  "sparse_shapes: num_sparse * int64, dense_values: Tdense, "
                  "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types); "
                  "Tdense: " FEATURE_TYPES "; num_sparse: int; sparse_types: " FEATURE_TYPES
                  "; ragged_value_types: " FEATURE_TYPES
                  "; ragged_split_types: list({int32, int64}); dense_shapes: list(shape)",
     .shape = example_v2_shape,
     .gradient = no_gradient,
     .kernel = parse_example_v2},
    {.signature =
         "ParseSingleExample(serialized: string, dense_defaults: Tdense) -> "
         "(sparse_indices: num_sparse * int64, sparse_values: sparse_types, "
         "sparse_shapes: num_sparse * int64, dense_values: Tdense); num_sparse: int; "
         "sparse_keys: list(string); dense_keys: list(string); sparse_types: " FEATURE_TYPES
         "; Tdense: " FEATURE_TYPES "; dense_shapes: list(shape)",
     .shape = single_example_shape,
     .gradient = no_gradient,
     .kernel = parse_single_example},
    {.signature = "ParseSequenceExample(serialized: string, debug_name: string, "
                  "context_dense_defaults: Tcontext_dense) -> (" SEQUENCE_RESULTS
                  ", feature_list_dense_lengths: Nfeature_list_dense * int64); "
                  "feature_list_dense_missing_assumed_empty: list(string); "
                  "context_sparse_keys: list(string); context_dense_keys: list(string); "
                  "feature_list_sparse_keys: list(string); feature_list_dense_keys: "
                  "list(string); " SEQUENCE_ATTRS,
     .shape = sequence_shape<1>,
     .gradient = no_gradient,
     .kernel = parse_sequence_example},
    {.signature =
         "ParseSingleSequenceExample(serialized: string, "
         "feature_list_dense_missing_assumed_empty: string, "
         "context_sparse_keys: Ncontext_sparse * string, "
         "context_dense_keys: Ncontext_dense * string, "
         "feature_list_sparse_keys: Nfeature_list_sparse * string, "
         "feature_list_dense_keys: Nfeature_list_dense * string, "
         "context_dense_defaults: Tcontext_dense, debug_name: string) -> (" SEQUENCE_RESULTS
         "); " SEQUENCE_ATTRS,
     .shape = sequence_shape<0>,
     .gradient = no_gradient,
     .kernel = parse_single_sequence_example},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
