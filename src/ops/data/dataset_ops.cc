// The ops that make datasets. They check their arguments; src/runtime/data does the work.

#include <algorithm>

#include "core/contains.h"
#include "ops/data/common.h"
#include "ops/sparse.h"
#include "ops/text/csv.h"
#include "runtime/data/batches.h"
#include "runtime/data/mapping.h"
#include "runtime/data/read_ahead.h"
#include "runtime/data/sequences.h"
#include "runtime/data/sources.h"

namespace flowstone::data {
namespace {

using K = KernelContext;

Tensor scalar_named(const K& k, std::string_view name) {
  Tensor value = inputs_named(k, name).at(0);
  require(value.rank() == 0, "{} must be a scalar, but has shape {}", name, value.shape());
  return value;
}

int64_t integer(const K& k, std::string_view name, int64_t least = INT64_MIN) {
  const int64_t value = scalar_named(k, name).int_at(0);
  require(value >= least, "{} must be at least {}, but is {}", name, least, value);
  return value;
}

int64_t tunable(const K& k, std::string_view name, int64_t least = 1) {
  return integer(k, name) == kAutotune ? kAutotune : integer(k, name, least);
}

// False for the older form of an op, which lacks the argument.
bool flag(const K& k, std::string_view name) {
  return !inputs_named(k, name).empty() && *scalar_named(k, name).data<bool>();
}

const Dataset& input_dataset(const K& k) { return dataset_in(k.input(0)); }
const Source& input(const K& k) { return input_dataset(k).source; }

void set(K& k, Dataset dataset) {
  if (dataset.structure.dtypes.empty()) dataset.structure = structure_of(k.node());
  dataset.depth = 1;
  dataset.parts = 1;
  for (int i = 0; i < k.num_inputs(); ++i) {
    const Tensor& tensor = k.input(i);
    for (int64_t at = 0; tensor.dtype() == DType::kVariant && at < tensor.size(); ++at) {
      const auto* part = dynamic_cast<const Dataset*>(tensor.data<Handle>()[at].get());
      if (part == nullptr) continue;
      dataset.depth = std::max(dataset.depth, part->depth + 1);
      dataset.parts += part->parts;
    }
  }
  k.set_output(0, to_tensor(std::move(dataset)));
}

void set(K& k, Source source, Structure structure = {}) {
  Dataset dataset;
  dataset.source = std::move(source);
  dataset.structure = std::move(structure);
  set(k, std::move(dataset));
}

void pass_on(K& k) { set(k, input_dataset(k)); }

Source only(Element element) {
  auto elements = std::make_shared<std::vector<Element>>();
  elements->push_back(std::move(element));
  return listed(std::move(elements));
}

void tensor_slices(K& k) {
  Element components = inputs_named(k, "components");
  count_slices(components);
  set(k, unbatch(only(std::move(components))));
}

void sparse_slices(K& k) {
  const int64_t rank = k.input(2).size() - 1;
  set(k, sparse_rows(k.input(0).retained(), k.input(1).retained(), k.input(2).retained()),
      {{DType::kInt64, k.input(1).dtype(), DType::kInt64}, {{kUnknown, rank}, {kUnknown}, {rank}}});
}

void generated(K& k) {
  set(k, generator(closure_of(k, "init_func", "init_func_other_args"),
                   closure_of(k, "next_func", "next_func_other_args"),
                   closure_of(k, "finalize_func", "finalize_func_other_args")));
}

Files files_of(const K& k) {
  require(k.input(0).rank() <= 1, "filenames must be a scalar or a vector, but has shape {}",
          k.input(0).shape());
  integer(k, "buffer_size", 0);
  Files files{k.input(0).retained()};
  if (!inputs_named(k, "compression_type").empty())
    files.compression = compression_named(*scalar_named(k, "compression_type").data<std::string>());
  return files;
}

void set_strings(K& k, Source source) { set(k, std::move(source), {{DType::kString}, {Shape()}}); }

void csv(K& k) {
  CsvFormat format{*scalar_named(k, "field_delim").data<std::string>(), flag(k, "use_quote_delim"),
                   *scalar_named(k, "na_value").data<std::string>(),
                   inputs_named(k, "select_cols").at(0).to_ints(),
                   inputs_named(k, "record_defaults")};
  const CsvLayout layout{format.delimiter[0], format.use_quotes, flag(k, "header")};
  set(k, csv_rows(csv_records(files_of(k), layout), std::move(format)));
}

void fixed_length(K& k) {
  const FixedLayout layout = {integer(k, "header_bytes", 0), integer(k, "record_bytes", 1),
                              integer(k, "footer_bytes", 0)};
  set_strings(k, fixed_length_records(files_of(k), layout));
}

Source map_of(const K& k, int64_t parallel_calls, int64_t buffer_size = 0) {
  return map(input(k), closure_of(k),
             {k.attr("preserve_cardinality").as_bool(), parallel_calls, buffer_size});
}

void set_map(K& k, int64_t parallel_calls) {
  Dataset dataset;
  dataset.source = map_of(k, parallel_calls);
  dataset.is_map = true;
  set(k, std::move(dataset));
}

Batching batching_of(const K& k) {
  return {integer(k, "batch_size", 1), flag(k, "drop_remainder")};
}

void batched(K& k) {
  Batching how = batching_of(k);
  Source plain = batch(input(k), how);
  if (!input_dataset(k).is_map) return set(k, std::move(plain));
  how.keeps_boundaries = true;
  set(k, [plain = std::move(plain), joined = batch(input(k), how)](const Scope& scope) {
    return scope.joins_map_and_batch ? joined(scope) : plain(scope);
  });
}

void map_and_batch(K& k) {
  Batching how = batching_of(k);
  how.keeps_boundaries = true;
  set(k, batch(map_of(k, tunable(k, "num_parallel_calls"), how.size), how));
}

void padded_batch(K& k) {
  Batching how = batching_of(k);
  const Element shapes = inputs_named(k, "padded_shapes");
  const Element values = inputs_named(k, "padding_values");
  require(shapes.size() == values.size(), "there are {} padded shapes for {} padding values",
          shapes.size(), values.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    require(shapes[i].rank() == 1, "a padded shape must be a vector, but has shape {}",
            shapes[i].shape());
    require(values[i].rank() == 0, "a padding value must be a scalar, but has shape {}",
            values[i].shape());
    const Dims sizes = shapes[i].to_ints();
    for (int64_t size : sizes) require(size >= kUnknown, "cannot pad to the shape {}", sizes);
    how.paddings.push_back({sizes, values[i]});
  }
  set(k, batch(input(k), how));
}

Shuffling shuffling_of(const K& k) {
  return {integer(k, "buffer_size", 1), integer(k, "seed"), integer(k, "seed2")};
}

void shuffled(K& k) {
  const Shuffling how = shuffling_of(k);
  if (!k.attr("reshuffle_each_iteration").as_bool()) return set(k, shuffle(input(k), how, 1));
  Dataset dataset;
  dataset.source = reshuffle(input(k), how, k.node().name);
  dataset.repeated = [how, source = input(k)](int64_t count) {
    return shuffle(source, how, count);
  };
  set(k, std::move(dataset));
}

void repeated(K& k) {
  const int64_t count = integer(k, "count");
  const Dataset& dataset = input_dataset(k);
  if (count == 1) return pass_on(k);
  Source plain = repeat(dataset.source, count);
  if (!dataset.repeated) return set(k, std::move(plain));
  set(k, [plain = std::move(plain), joined = dataset.repeated(count)](const Scope& scope) {
    return scope.joins_shuffle_and_repeat ? joined(scope) : plain(scope);
  });
}

// Of TensorFlow's rewrites, two change which elements come, or their order.
void optimized(K& k) {
  const auto rewrites = k.input(1).elements<std::string>();
  const auto has = [&](const char* name) { return contains(rewrites, name); };
  set(k, [shuffles = has("shuffle_and_repeat_fusion"), maps = has("map_and_batch_fusion"),
          source = input(k)](Scope scope) {
    scope.joins_shuffle_and_repeat = shuffles;
    scope.joins_map_and_batch = maps;
    return source(scope);
  });
}

void taken(K& k) {
  const int64_t count = integer(k, "count");
  count < 0 ? pass_on(k) : set(k, take(input(k), count));
}

void skipped(K& k) {
  const int64_t count = integer(k, "count");
  count == 0 ? pass_on(k) : set(k, skip(input(k), count));
}

void sharded(K& k) {
  if (k.attr("require_non_empty").as_bool())
    fail(Code::kUnimplemented, "require_non_empty is not supported");
  set(k, shard(input(k), integer(k, "num_shards", 1), integer(k, "index")));
}

void zipped(K& k) {
  std::vector<Source> inputs(k.num_inputs());
  for (int i = 0; i < k.num_inputs(); ++i) inputs[i] = dataset_in(k.input(i)).source;
  set(k, zip(std::move(inputs)));
}

void cached(K& k) {
  const std::string path = *scalar_named(k, "filename").data<std::string>();
  if (!path.empty()) {
    fail(Code::kUnimplemented,
         "a dataset cannot be cached in a file ('{}'): cache() without a name keeps it in memory",
         path);
  }
  set(k, cache(input(k)));
}

void set_interleave(K& k, int64_t buffer_size, bool hands_on_blocks = false) {
  set(k, interleave(input(k), closure_of(k),
                    {integer(k, "cycle_length", 1), integer(k, "block_length", 1), buffer_size,
                     hands_on_blocks}));
}

void parallel_interleave(K& k) {
  tunable(k, "num_parallel_calls");
  set_interleave(k, multiply_dims(2, integer(k, "block_length", 1)));
}

void windowed(K& k) {
  set(k, window(input(k), {integer(k, "size", 1), integer(k, "shift", 1), integer(k, "stride", 1),
                           flag(k, "drop_remainder")}));
}

void grouped(K& k) {
  set(k, group_by_window(input(k), closure_of(k, "key_func", "key_func_other_arguments"),
                         closure_of(k, "reduce_func", "reduce_func_other_arguments"),
                         closure_of(k, "window_size_func", "window_size_func_other_arguments")));
}

// Stateful, so that each initialisation makes its own dataset, with an empty cache and new seeds.
constexpr OpDef op(std::string_view signature, void (*kernel)(K&),
                   void (*shape)(ShapeContext&) = scalar_outputs) {
  return {.signature = signature,
          .shape = shape,
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = Effect::kStateful};
}

// The results and leading attrs that most signatures have.
#define HANDLE " -> (handle: variant)"
#define PLAIN HANDLE "; " FLOWSTONE_STRUCTURE
#define WITH_F HANDLE "; f: func; Targuments: list(type); " FLOWSTONE_STRUCTURE
#define TYPED "; Toutput_types: list(type); output_shapes: list(shape)"

// clang-format off
const OpDef kOps[] = {
    op("TensorDataset(components: Toutput_types)" HANDLE TYPED,
       [](K& k) { set(k, only(inputs_named(k, "components"))); }),
    op("TensorSliceDataset(components: Toutput_types)" HANDLE TYPED, tensor_slices),
    op("SparseTensorSliceDataset(indices: int64, values: Tvalues, dense_shape: int64)" HANDLE
       "; Tvalues: type", sparse_slices,
       [](ShapeContext& c) {
         sparse::check_parts(c, 0);
         scalar_outputs(c);
       }),
    op("RangeDataset(start: int64, stop: int64, step: int64)" PLAIN,
       [](K& k) { set(k, range(integer(k, "start"), integer(k, "stop"), integer(k, "step"))); }),
    op("GeneratorDataset(init_func_other_args: Tinit_func_args, next_func_other_args: "
       "Tnext_func_args, finalize_func_other_args: Tfinalize_func_args)" HANDLE "; init_func: "
       "func; next_func: func; finalize_func: func; Tinit_func_args: list(type); Tnext_func_args: "
       "list(type); Tfinalize_func_args: list(type); " FLOWSTONE_STRUCTURE, generated),
    op("TextLineDataset(filenames: string, compression_type: string, buffer_size: int64)" HANDLE,
       [](K& k) { set_strings(k, text_lines(files_of(k))); }),
    op("ExperimentalCSVDataset(filenames: string, compression_type: string, buffer_size: int64, "
       "header: bool, field_delim: string, use_quote_delim: bool, na_value: string, select_cols: "
       "int64, record_defaults: output_types)" HANDLE "; output_types: list({float32, float64, "
       "int32, int64, string}); output_shapes: list(shape)", csv),
    op("TFRecordDataset(filenames: string, compression_type: string, buffer_size: int64)" HANDLE,
       [](K& k) { set_strings(k, records(files_of(k))); }),
    op("FixedLengthRecordDataset(filenames: string, header_bytes: int64, record_bytes: int64, "
       "footer_bytes: int64, buffer_size: int64)" HANDLE, fixed_length),
    op("FixedLengthRecordDatasetV2(filenames: string, header_bytes: int64, record_bytes: int64, "
       "footer_bytes: int64, buffer_size: int64, compression_type: string)" HANDLE, fixed_length),

    op("MapDataset(input_dataset: variant, other_arguments: Targuments)" WITH_F
       "; use_inter_op_parallelism: bool = true; preserve_cardinality: bool = false",
       [](K& k) { set_map(k, 0); }),
    op("ParallelMapDataset(input_dataset: variant, other_arguments: Targuments, "
       "num_parallel_calls: int32)" WITH_F "; use_inter_op_parallelism: bool = true; sloppy: bool "
       "= false; preserve_cardinality: bool = false",
       [](K& k) { set_map(k, tunable(k, "num_parallel_calls")); }),
    op("ExperimentalMapAndBatchDataset(input_dataset: variant, other_arguments: Targuments, "
       "batch_size: int64, num_parallel_calls: int64, drop_remainder: bool)" WITH_F
       "; preserve_cardinality: bool = false", map_and_batch),
    op("FilterDataset(input_dataset: variant, other_arguments: Targuments)" HANDLE
       "; predicate: func; Targuments: list(type); " FLOWSTONE_STRUCTURE,
       [](K& k) { set(k, filter(input(k), closure_of(k, "predicate"))); }),
    op("FlatMapDataset(input_dataset: variant, other_arguments: Targuments)" WITH_F,
       [](K& k) { set(k, interleave(input(k), closure_of(k), {})); }),
    op("InterleaveDataset(input_dataset: variant, other_arguments: Targuments, cycle_length: "
       "int64, block_length: int64)" WITH_F, [](K& k) { set_interleave(k, 0); }),
    op("ParallelInterleaveDatasetV2(input_dataset: variant, other_arguments: Targuments, "
       "cycle_length: int64, block_length: int64, num_parallel_calls: int64)" WITH_F
       "; sloppy: bool = false", parallel_interleave),
    op("ExperimentalParallelInterleaveDataset(input_dataset: variant, other_arguments: "
       "Targuments, cycle_length: int64, block_length: int64, sloppy: bool, "
       "buffer_output_elements: int64, prefetch_input_elements: int64)" WITH_F,
       [](K& k) { set_interleave(k, integer(k, "buffer_output_elements", 1), true); }),

    op("BatchDataset(input_dataset: variant, batch_size: int64)" PLAIN, batched),
    op("BatchDatasetV2(input_dataset: variant, batch_size: int64, drop_remainder: bool)" HANDLE
       "; parallel_copy: bool = false; " FLOWSTONE_STRUCTURE, batched),
    op("PaddedBatchDataset(input_dataset: variant, batch_size: int64, padded_shapes: N * int64, "
       "padding_values: Toutput_types)" HANDLE TYPED "; N: int", padded_batch),
    op("PaddedBatchDatasetV2(input_dataset: variant, batch_size: int64, padded_shapes: N * int64, "
       "padding_values: Toutput_types, drop_remainder: bool)" HANDLE
       "; parallel_copy: bool = false" TYPED "; N: int", padded_batch),
    op("ExperimentalUnbatchDataset(input_dataset: variant)" PLAIN,
       [](K& k) { set(k, unbatch(input(k))); }),
    op("WindowDataset(input_dataset: variant, size: int64, shift: int64, stride: int64, "
       "drop_remainder: bool)" PLAIN, windowed),
    op("ExperimentalGroupByWindowDataset(input_dataset: variant, key_func_other_arguments: "
       "Tkey_func_other_arguments, reduce_func_other_arguments: Treduce_func_other_arguments, "
       "window_size_func_other_arguments: Twindow_size_func_other_arguments)" HANDLE
       "; key_func: func; reduce_func: func; window_size_func: func; Tkey_func_other_arguments: "
       "list(type); Treduce_func_other_arguments: list(type); Twindow_size_func_other_arguments: "
       "list(type); " FLOWSTONE_STRUCTURE, grouped),

    op("ShuffleDataset(input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64)"
       HANDLE "; reshuffle_each_iteration: bool = true; " FLOWSTONE_STRUCTURE, shuffled),
    op("ShuffleAndRepeatDataset(input_dataset: variant, buffer_size: int64, seed: int64, seed2: "
       "int64, count: int64)" PLAIN,
       [](K& k) { set(k, shuffle(input(k), shuffling_of(k), integer(k, "count"))); }),
    op("RepeatDataset(input_dataset: variant, count: int64)" PLAIN, repeated),
    op("TakeDataset(input_dataset: variant, count: int64)" PLAIN, taken),
    op("SkipDataset(input_dataset: variant, count: int64)" PLAIN, skipped),
    op("ShardDataset(input_dataset: variant, num_shards: int64, index: int64)" HANDLE
       "; require_non_empty: bool = false; " FLOWSTONE_STRUCTURE, sharded),
    op("ZipDataset(input_datasets: N * variant)" PLAIN "; N: int", zipped),
    op("ConcatenateDataset(input_dataset: variant, another_dataset: variant)" PLAIN,
       [](K& k) { set(k, concatenate(input(k), dataset_in(k.input(1)).source)); }),
    op("CacheDataset(input_dataset: variant, filename: string)" PLAIN, cached),
    op("ExperimentalIgnoreErrorsDataset(input_dataset: variant)" PLAIN,
       [](K& k) { set(k, ignore_errors(input(k))); }),
    op("PrefetchDataset(input_dataset: variant, buffer_size: int64)" PLAIN
       "; slack_period: int = 0",
       [](K& k) { set(k, prefetch(input(k), tunable(k, "buffer_size", 0))); }),

    op("OptimizeDataset(input_dataset: variant, optimizations: string)" PLAIN
       "; optimization_configs: list(string) = []", optimized),
    // These only tune TensorFlow's own runtime.
    op("ModelDataset(input_dataset: variant)" HANDLE "; cpu_budget: int = 0; " FLOWSTONE_STRUCTURE,
       pass_on),
    op("ExperimentalMaxIntraOpParallelismDataset(input_dataset: variant, "
       "max_intra_op_parallelism: int64)" PLAIN, pass_on),
    op("ExperimentalPrivateThreadPoolDataset(input_dataset: variant, num_threads: int64)" PLAIN,
       pass_on),
};
// clang-format on
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone::data
