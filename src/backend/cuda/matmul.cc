#include <cublas_v2.h>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/library.h"
#include "backend/cuda/library_call.h"
#include "backend/cuda/library_functions.h"

namespace flowstone::cuda {
namespace {

// Row-major: out[rows, columns] = a[rows, depth] b[depth, columns], for each of a batch.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t batch;
  int64_t a_stride;  // from matrix to matrix
  int64_t b_stride;
  cublasOperation_t a_operation;
  cublasOperation_t b_operation;
};

cudaDataType library_type(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  if (dtype == DType::kBFloat16) return CUDA_R_16BF;
  return dtype == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F;
}

cublasComputeType_t compute_type(DType dtype) {
  if (dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  if (dtype == DType::kFloat32 && allows_tf32()) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return CUBLAS_COMPUTE_32F;
}

struct Cublas {
  Library library{"libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)};
#define FLOWSTONE_MEMBER(name) FLOWSTONE_CUDA_FUNCTION(name);
  FLOWSTONE_CUBLAS_FUNCTIONS(FLOWSTONE_MEMBER)
#undef FLOWSTONE_MEMBER

  // With a workspace of its own, of the size that NVIDIA advises, cuBLAS allocates nothing during a
  // capture. A new handle takes its factors from the host and uses no atomics.
  explicit Cublas(Gpu& gpu)
      : workspace(DType::kUInt8, {int64_t{gpu.info().major >= 9 ? 32 : 4} << 20}, &gpu) {
    check(cublasCreate_v2(&handle), "start");
    check(cublasSetStream_v2(handle, gpu.stream()), "take the stream");  // resets the workspace
    check(cublasSetWorkspace_v2(handle, workspace.address(), workspace.bytes()),
          "take its workspace");
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "take its math mode");
  }

  void check(cublasStatus_t status, const char* action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    Code code = Code::kInternal;
    if (status == CUBLAS_STATUS_ALLOC_FAILED) code = Code::kResourceExhausted;
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH)
      code = Code::kUnimplemented;
    fail(code, "cuBLAS failed to {}: {}", action, cublasGetStatusString(status));
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and computes out' = b' a'.
  void multiply(const Product& p, DType dtype, const void* a, const void* b, void* out) const {
    const cudaDataType type = library_type(dtype);
    const int64_t a_row = p.a_operation == CUBLAS_OP_N ? p.depth : p.rows;
    const int64_t b_row = p.b_operation == CUBLAS_OP_N ? p.columns : p.depth;
    if (p.batch == 1) {
      return check(cublasGemmEx_64(handle, p.b_operation, p.a_operation, p.columns, p.rows, p.depth,
                                   one_for(dtype), b, type, b_row, a, type, a_row, zero_for(dtype),
                                   out, type, p.columns, compute_type(dtype), CUBLAS_GEMM_DEFAULT),
                   "multiply");
    }
    check(cublasGemmStridedBatchedEx_64(
              handle, p.b_operation, p.a_operation, p.columns, p.rows, p.depth, one_for(dtype), b,
              type, b_row, p.b_stride, a, type, a_row, p.a_stride, zero_for(dtype), out, type,
              p.columns, p.rows * p.columns, p.batch, compute_type(dtype), CUBLAS_GEMM_DEFAULT),
          "multiply batches");
  }

  Tensor workspace;
  cublasHandle_t handle = nullptr;
};

int64_t matrix_size(const Tensor& x) { return x.dim(-2) * x.dim(-1); }

// On the GPU, as one matrix or else one for each of the batch.
Tensor evenly_batched(const CudaBackend& backend, const Tensor& x, const Shape& batch) {
  const int64_t matrices = x.size() / matrix_size(x);
  Tensor source = x.on(backend.device());
  if (matrices == 1 || matrices == batch.size()) return source;
  Tensor all(x.dtype(), batch + x.shape().slice(-2), backend.device());
  View from(source.reshaped(Shape(Dims(all.rank() - x.rank(), 1)) + x.shape()));
  for (int axis = 0; axis < batch.rank(); ++axis) {
    if (from.dims[axis] == 1) from.strides[axis] = 0;
  }
  from.dims = all.shape().dims();
  backend.copy(from, all);
  return all;
}

int64_t batch_stride(const Tensor& x) { return x.size() == matrix_size(x) ? 0 : matrix_size(x); }

bool multiply(const CudaBackend& backend, const Tensor& a, bool transpose_a, const Tensor& b,
              bool transpose_b, Tensor& out) {
  const Shape batch = out.shape().slice(0, -2);
  const Tensor left = evenly_batched(backend, a, batch);
  const Tensor right = evenly_batched(backend, b, batch);
  Product product = {.rows = out.dim(-2),
                     .columns = out.dim(-1),
                     .depth = a.dim(transpose_a ? -2 : -1),
                     .batch = batch.size(),
                     .a_stride = batch_stride(left),
                     .b_stride = batch_stride(right),
                     .a_operation = transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                     .b_operation = transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N};
  if (product.b_stride == 0 && !transpose_a) product.rows *= std::exchange(product.batch, 1);

  const Cublas* cublas = &backend.gpu().state<Cublas>();
  const DType dtype = out.dtype();
  void* first = left.address();
  void* second = right.address();
  void* result = out.address();
  return try_call(backend.gpu(), Identity("matmul").add(product, dtype),
                  std::array{first, second, result},
                  [=] { cublas->multiply(product, dtype, first, second, result); });
}

}  // namespace

void CudaBackend::matmul(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
                         Tensor& out, const Epilogue& epilogue) const {
  require_no_epilogue(epilogue);
  if (out.device() == &gpu_ && is_floating(out.dtype())) {
    if (settle_if_empty(gpu_, a, b, out)) return;
    if (multiply(*this, a, transpose_a, b, transpose_b, out)) return;
  }
  Detour detour(gpu_);
  cpu_backend().matmul(detour.input(a), transpose_a, detour.input(b), transpose_b,
                       detour.output(out), {});
  detour.finish();
}

}  // namespace flowstone::cuda
