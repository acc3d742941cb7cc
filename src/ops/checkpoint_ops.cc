// Ops that save and restore tensors.

#include <unistd.h>

#include "formats/checkpoint.h"
#include "formats/tensor_slice.h"
#include "ops/common.h"

namespace flowstone {
namespace {

const std::string& string_at(const KernelContext& k, int input, int64_t i = 0) {
  return k.input(input).data<std::string>()[i];
}

void require_count(const ShapeContext& c, int input, int64_t count) {
  const int64_t size = c.with_rank(input, 1)[0];
  require(size == kUnknown || size == count, "there are {} names or slices for {} tensors", size,
          count);
}

void scalar_inputs(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.with_rank(i, 0);
}

void filename_shape(ShapeContext& c) {
  scalar_inputs(c);
  c.set_output(0, {});
}

// The inputs are a path, names, slices if kFirstTensor leaves room for them, and the tensors.
template <int kFirstTensor>
void save_shape(ShapeContext& c) {
  c.with_rank(0, 0);
  for (int i = 1; i < kFirstTensor; ++i) require_count(c, i, c.num_inputs() - kFirstTensor);
}

template <int kFirstTensor, auto kWrite>
void save(KernelContext& k) {
  std::vector<SavedTensor> tensors;
  for (int i = 0; i < k.num_inputs() - kFirstTensor; ++i) {
    tensors.push_back({string_at(k, 1, i), k.input(kFirstTensor + i),
                       kFirstTensor > 2 ? string_at(k, 2, i) : ""});
  }
  kWrite(string_at(k, 0), tensors, [&] { k.caller().check(); });
}

void set_slice_shapes(ShapeContext& c) {
  const Tensor* slices = c.value(2);
  for (int i = 0; slices != nullptr && i < c.num_outputs(); ++i) {
    const std::string& slice = slices->data<std::string>()[i];
    if (!slice.empty()) c.set_output(i, TensorSlice::parse(slice).shape());
  }
}

void restore_v2_shape(ShapeContext& c) {
  c.with_rank(0, 0);
  require_count(c, 1, c.num_outputs());
  require_count(c, 2, c.num_outputs());
  set_slice_shapes(c);
}

void restore_slice_shape(ShapeContext& c) {
  scalar_inputs(c);
  set_slice_shapes(c);
}

void restore(KernelContext& k) {
  const CheckpointReader reader(string_at(k, 0));
  for (int i = 0; i < k.num_outputs(); ++i) {
    const DType stored = reader.entry(string_at(k, 1, i)).dtype;
    require(stored == k.output_dtype(i), "{} has the dtype {} in checkpoint {}, not {}",
            string_at(k, 1, i), stored, string_at(k, 0), k.output_dtype(i));
  }
  for (int i = 0; i < k.num_outputs(); ++i) {
    k.set_output(i, reader.read(string_at(k, 1, i), k.num_inputs() > 2 ? string_at(k, 2, i) : ""));
  }
}

void merge_shape(ShapeContext& c) {
  c.with_rank(0, 1);
  c.with_rank(1, 0);
}

void merge_parts(KernelContext& k) {
  const auto parts = k.input(0).elements<std::string>();
  merge_checkpoints(parts, string_at(k, 1), [&] { k.caller().check(); });
  if (!k.attr("delete_old_dirs").as_bool()) return;
  // Only an empty folder goes.
  for (const std::string& part : parts) rmdir(std::filesystem::path(part).parent_path().c_str());
}

void sharded_filename(KernelContext& k) {
  k.set_output(0, Tensor::scalar(text("{}-{:05}-of-{:05}", string_at(k, 0), k.input(1).int_at(0),
                                      k.input(2).int_at(0))));
}

void sharded_filespec(KernelContext& k) {
  k.set_output(0,
               Tensor::scalar(text(R"({}-?????-of-{:05})", string_at(k, 0), k.input(1).int_at(0))));
}

constexpr OpDef file_op(std::string_view signature, void (*shape)(ShapeContext&),
                        void (*kernel)(KernelContext&)) {
  return {.signature = signature,
          .shape = shape,
          .gradient = no_gradient,
          .kernel = kernel,
          .effect = Effect::kStateful};
}

const OpDef kOps[] = {
    file_op("SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, "
            "tensors: dtypes) -> (); dtypes: list(type)",
            save_shape<3>, save<3, write_checkpoint>),
    file_op("SaveSlices(filename: string, tensor_names: string, shapes_and_slices: string, "
            "data: T) -> (); T: list(type)",
            save_shape<3>, save<3, write_v1_checkpoint>),
    file_op("Save(filename: string, tensor_names: string, data: T) -> (); T: list(type)",
            save_shape<2>, save<2, write_v1_checkpoint>),
    file_op("RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> "
            "(tensors: dtypes); dtypes: list(type)",
            restore_v2_shape, restore),
    file_op("RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string) -> "
            "(tensor: dt); dt: type; preferred_shard: int = -1",
            restore_slice_shape, restore),
    file_op("Restore(file_pattern: string, tensor_name: string) -> (tensor: dt); dt: type; "
            "preferred_shard: int = -1",
            scalar_inputs, restore),
    file_op("MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> (); "
            "delete_old_dirs: bool = true",
            merge_shape, merge_parts),
    {.signature = "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> "
                  "(filename: string)",
     .shape = filename_shape,
     .gradient = no_gradient,
     .kernel = sharded_filename},
    {.signature = "ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)",
     .shape = filename_shape,
     .gradient = no_gradient,
     .kernel = sharded_filespec},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
