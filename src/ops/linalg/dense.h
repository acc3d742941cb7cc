#pragma once

#include <cstdint>

// Linear algebra on single float64 matrices on the host. Eigen is slow to compile, so it stays
// behind this header. Callers check shapes; any matrix may be empty.
namespace flowstone::dense {

// Row-major. A vector has one column.
struct Matrix {
  double* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  std::int64_t size() const { return rows * columns; }
  double& operator()(std::int64_t row, std::int64_t column = 0) const {
    return data[row * columns + column];
  }
};

// These give false if `a` is singular or, for the first, not positive definite.
bool cholesky(Matrix a, Matrix lower);  // reads the lower triangle
bool solve(Matrix a, bool transposed, Matrix b, Matrix x);
bool solve_triangular(Matrix a, bool lower, bool transposed, Matrix b, Matrix x);
bool invert(Matrix a, bool transposed, Matrix inverse);

// Row i of L U is row order(i) of `a`. The unit diagonal of L is left out of `factors`. Gives the
// sign of the permutation.
int factor_lu(Matrix a, Matrix factors, Matrix order);

// The x of least norm that minimises |a x - b|^2 + ridge |x|^2. The first needs full rank or a
// positive ridge; the second takes singular values below `cutoff` times the greatest for zero.
bool least_squares_by_cholesky(Matrix a, Matrix b, double ridge, Matrix x);
void least_squares_by_svd(Matrix a, Matrix b, double ridge, double cutoff, Matrix x);

// The shapes of the results choose between the thin and the full form.
void qr(Matrix a, Matrix q, Matrix r);
// Descending. Empty `u` and `v` are not computed. All is NaN if `a` is not finite.
void svd(Matrix a, Matrix values, Matrix u, Matrix v);
// Ascending, from the lower triangle. Empty `vectors` are not computed. False if `a` is not finite.
bool symmetric_eigen(Matrix a, Matrix values, Matrix vectors);
// The principal root, or NaN if it is not real.
void square_root(Matrix a, Matrix root);

}  // namespace flowstone::dense
