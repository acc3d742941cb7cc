// The QR decomposition, on the host. Eigen is slow to compile, so this file holds nothing else.

#include <Eigen/QR>
#include <algorithm>

#include "ops/common.h"

namespace flowstone {
namespace {

void qr_shape(ShapeContext& c) {
  const Shape& input = c.with_rank_at_least(0, 2);
  const int64_t rows = input.dim(-2);
  const int64_t columns = input.dim(-1);
  // kUnknown is below every size, so it passes through min.
  const int64_t inner = c.attr("full_matrices").as_bool() ? rows : std::min(rows, columns);
  c.set_output(0, input.slice(0, -2) + Shape{rows, inner});
  c.set_output(1, input.slice(0, -2) + Shape{inner, columns});
}

// Every dtype is factored in float64, which keeps Eigen to one instantiation.
void qr(KernelContext& k) {
  using Matrix = Eigen::MatrixXd;
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Tensor input = k.cast(k.input(0), DType::kFloat64);
  Tensor q(DType::kFloat64, k.output_shape(0));
  Tensor r(DType::kFloat64, k.output_shape(1));
  const int64_t rows = input.dim(-2);
  const int64_t columns = input.dim(-1);
  const int64_t inner = q.dim(-1);
  const int64_t count = q.size() == 0 ? 0 : q.size() / (rows * inner);
  for (int64_t i = 0; i < count; ++i) {
    const Eigen::HouseholderQR<Matrix> factors(
        Eigen::Map<const RowMajor>(input.data<double>() + i * rows * columns, rows, columns));
    Matrix basis = Matrix::Identity(rows, inner);
    factors.householderQ().applyThisOnTheLeft(basis);
    Eigen::Map<RowMajor>(q.data<double>() + i * rows * inner, rows, inner) = basis;
    Eigen::Map<RowMajor>(r.data<double>() + i * inner * columns, inner, columns) =
        factors.matrixQR().topRows(inner).triangularView<Eigen::Upper>();
  }
  k.set_output(0, k.cast(q, k.output_dtype(0)));
  k.set_output(1, k.cast(r, k.output_dtype(1)));
}

const OpDef kOps[] = {
    {.signature = "Qr(input: T) -> (q: T, r: T); full_matrices: bool = false; T: floating",
     .shape = qr_shape,
     .kernel = qr},
};
const OpRegistration kRegistration(kOps);

}  // namespace
}  // namespace flowstone
