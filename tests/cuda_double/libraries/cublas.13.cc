// A stand-in for cuBLAS. It refuses what the library refuses, and what it leaves undefined.
#pragma GCC visibility push(default)
#include <cublas_v2.h>
#pragma GCC visibility pop

#include <vector>

#include "common.h"

using namespace cuda_double;

struct cublasContext : Handle {
  int math = CUBLAS_DEFAULT_MATH;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

constexpr int kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr int kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;
constexpr std::size_t kWorkspaceAlignment = 256;

template <class Body>
cublasStatus_t with_handle(const char* call, cublasHandle_t handle, const Body& body) {
  return answer(call, CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED, "the handle is null");
    body();
  });
}

// A batch of column-major matrices, of `rows` by `columns` once `operation` is applied.
struct Matrices {
  const void* address;
  cudaDataType type;
  cublasOperation_t operation;
  int64_t rows, columns, leading, stride;

  bool transposed() const { return operation != CUBLAS_OP_N; }
  int64_t at(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed() ? row * leading + column : column * leading + row);
  }
  int64_t extent(int64_t count) const {
    return rows && columns ? at(count - 1, rows - 1, columns - 1) + 1 : 0;
  }
  void check() const {
    require(operation >= CUBLAS_OP_N && operation <= CUBLAS_OP_C, kInvalid, "unknown operation");
    require(rows >= 0 && columns >= 0 && stride >= 0, kInvalid, "a size is negative");
    require(leading >= std::max<int64_t>(1, transposed() ? columns : rows), kInvalid,
            "a leading dimension is less than the stored rows, or than one");
  }
};

Type element_type(cudaDataType type, cublasComputeType_t compute) {
  const bool in_float = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
  if (type == CUDA_R_16F && in_float) return kHalf;
  if (type == CUDA_R_32F && (in_float || compute == CUBLAS_COMPUTE_32F_FAST_TF32)) return kFloat;
  const bool in_double = compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC;
  require(type == CUDA_R_64F && in_double, kUnsupported, "the compute type does not suit the data");
  return kDouble;
}

bool allows_tf32(int math, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (compute != CUBLAS_COMPUTE_32F) return compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  math &= ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  return math == CUBLAS_TF32_TENSOR_OP_MATH || math == CUBLAS_TENSOR_OP_MATH ||
         algorithm == CUBLAS_GEMM_DEFAULT_TENSOR_OP;
}

struct Product {
  Matrices a, b, c;
  int64_t count;
  Type type;
  Blend blend;
  bool tf32;

  void* find(const Matrices& each) const {
    return translate(each.address, each.extent(count) * type, type);
  }
  double operand(const void* data, int64_t i) const {
    return tf32 ? to_tf32(load(data, type, i)) : load(data, type, i);
  }
  void compute() const {
    const void *a_data = find(a), *b_data = find(b);
    void* c_data = find(c);
    const int64_t depth = a.columns;
    std::vector<double> rows(a.rows * depth), column(depth);
    for (int64_t batch = 0; batch < count; ++batch) {
      for (int64_t i = 0; i < a.rows; ++i) {
        for (int64_t k = 0; k < depth; ++k)
          rows[i * depth + k] = operand(a_data, a.at(batch, i, k));
      }
      for (int64_t j = 0; j < c.columns; ++j) {
        for (int64_t k = 0; k < depth; ++k) column[k] = operand(b_data, b.at(batch, k, j));
        for (int64_t i = 0; i < c.rows; ++i) {
          double sum = 0;
          for (int64_t k = 0; k < depth; ++k) sum += rows[i * depth + k] * column[k];
          blend.into(c_data, type, c.at(batch, i, j), sum);
        }
      }
    }
  }
};

cublasStatus_t multiply(const char* call, cublasHandle_t handle, const Matrices& a,
                        const Matrices& b, const Matrices& c, int64_t count, const void* alpha,
                        const void* beta, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return with_handle(call, handle, [&] {
    for (const Matrices* each : {&a, &b, &c}) each->check();
    require(count >= 0, kInvalid, "the batch count is negative");
    require(a.type == b.type && a.type == c.type, kUnsupported, "the types differ");
    require(algorithm == CUBLAS_GEMM_DEFAULT || algorithm == CUBLAS_GEMM_DEFAULT_TENSOR_OP,
            kUnsupported, "the algorithm is not a default one");
    const Type type = element_type(a.type, compute);
    const Blend blend = read_blend(alpha, beta, std::max(type, kFloat), kInvalid);
    if (count == 0 || c.rows == 0 || c.columns == 0) return;

    const bool side_by_side = c.stride >= c.rows && (count - 1) * c.stride + c.rows <= c.leading;
    require(count == 1 || c.stride >= c.extent(1) || side_by_side, kInvalid,
            "the results of the batch overlap");
    for (const Matrices* each : {&a, &b}) {
      require(
          !overlap(each->address, each->extent(count) * type, c.address, c.extent(count) * type),
          kInvalid, "the result overlaps an operand");
    }
    require(handle->workspace || !is_capturing(handle->stream), kUnsupported,
            "without a workspace, which cublasSetStream takes away, the graph would allocate");
    const bool tf32 = type == kFloat && allows_tf32(handle->math, compute, algorithm);
    const Product product{a, b, c, count, type, blend, tf32};
    handle->run(call, CUBLAS_STATUS_EXECUTION_FAILED, [product, settings = *handle] {
      use_workspace(settings.workspace, settings.workspace_bytes, kWorkspaceAlignment);
      product.compute();
    });
  });
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return answer(__func__, CUBLAS_STATUS_ALLOC_FAILED,
                [&] { create_handle("cublasCreate_v2", handle, CUBLAS_STATUS_NOT_INITIALIZED); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  return with_handle(__func__, handle, [&] {
    handle->stream = streamId;
    handle->workspace = nullptr;
    handle->workspace_bytes = 0;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                     size_t workspaceSizeInBytes) {
  return with_handle(__func__, handle, [&] {
    require(reinterpret_cast<std::uintptr_t>(workspace) % kWorkspaceAlignment == 0, kInvalid,
            "the workspace is not aligned to 256 bytes");
    require(workspaceSizeInBytes >= 16384, kInvalid, "calls may fail with less than 16 KiB");
    handle->workspace = workspace;
    handle->workspace_bytes = workspaceSizeInBytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with_handle(__func__, handle, [&] {
    const int base = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    require(base >= 0 && base <= CUBLAS_TF32_TENSOR_OP_MATH, kInvalid, "unknown mode");
    handle->math = mode;
  });
}

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    default:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
  }
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa,
                               cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* A, cudaDataType Atype, int64_t lda,
                               const void* B, cudaDataType Btype, int64_t ldb, const void* beta,
                               void* C, cudaDataType Ctype, int64_t ldc,
                               cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return multiply(__func__, handle, {A, Atype, transa, m, k, lda, 0},
                  {B, Btype, transb, k, n, ldb, 0}, {C, Ctype, CUBLAS_OP_N, m, n, ldc, 0}, 1, alpha,
                  beta, computeType, algo);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda,
    long long int strideA, const void* B, cudaDataType Btype, int64_t ldb, long long int strideB,
    const void* beta, void* C, cudaDataType Ctype, int64_t ldc, long long int strideC,
    int64_t batchCount, cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return multiply(__func__, handle, {A, Atype, transa, m, k, lda, strideA},
                  {B, Btype, transb, k, n, ldb, strideB},
                  {C, Ctype, CUBLAS_OP_N, m, n, ldc, strideC}, batchCount, alpha, beta, computeType,
                  algo);
}
