// Every expression is evaluated into the one type Dense, since each new kind costs compile time.

#include "ops/linalg/dense.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <complex>
#include <limits>
#include <vector>

namespace flowstone::dense {
namespace {

using Dense = Eigen::MatrixXd;
using Eigen::Index;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Dense load(Matrix a, bool transposed = false) {
  const Eigen::Map<const Dense> flipped(a.data, a.columns, a.rows);
  if (transposed) return flipped;
  return flipped.transpose();
}

// Stores the top left corner of `from`.
void store(const Dense& from, Matrix to) {
  Eigen::Map<Dense>(to.data, to.columns, to.rows) =
      from.topLeftCorner(to.rows, to.columns).transpose();
}

void fill(Matrix to, double value) { std::fill_n(to.data, to.size(), value); }

Dense transpose(const Dense& a) { return a.transpose(); }

Dense product(const Dense& a, const Dense& b) { return a * b; }

bool has_nonzero_diagonal(const Dense& a) { return (a.diagonal().array().abs() > 0).all(); }

bool solve_in_place(const Dense& a, Dense& b) {
  if (a.size() == 0) return true;
  const Eigen::PartialPivLU<Dense> lu(a);
  if (!has_nonzero_diagonal(lu.matrixLU())) return false;
  if (b.size() > 0) b = Dense(lu.solve(b));
  return true;
}

void substitute(const Dense& a, bool lower, Dense& b) {
  if (b.size() == 0) return;
  if (lower) {
    a.triangularView<Eigen::Lower>().solveInPlace(b);
  } else {
    a.triangularView<Eigen::Upper>().solveInPlace(b);
  }
}

bool factor_cholesky(Dense& a) {
  if (a.size() == 0) return true;
  const Eigen::LLT<Dense> factors(a);
  a = factors.matrixL();
  return factors.info() == Eigen::Success;
}

struct Qr {
  Dense q;
  Dense r;  // shaped like the input
};

Qr factor_qr(const Dense& a, Index columns_of_q) {
  Qr result = {Dense::Identity(a.rows(), columns_of_q), a};
  if (a.size() == 0) return result;
  const Eigen::HouseholderQR<Dense> factors(a);
  factors.householderQ().applyThisOnTheLeft(result.q);
  result.r = factors.matrixQR().triangularView<Eigen::Upper>();
  return result;
}

// A Jacobi SVD of the square factor R. `u` gets `columns_of_u` columns: with none, no vectors.
void tall_svd(const Dense& a, Index columns_of_u, Matrix values, Dense& u, Dense& v) {
  const Index n = a.cols();
  // Scaling keeps the squares within a reflection in range.
  const double greatest = a.size() == 0 ? 0 : a.cwiseAbs().maxCoeff();
  const double scale = greatest > 0 ? greatest : 1;
  Qr factors = factor_qr(a / scale, columns_of_u);
  u = std::move(factors.q);
  if (n == 0) return;
  const Eigen::JacobiSVD<Dense, Eigen::NoQRPreconditioner> jacobi(
      factors.r.topRows(n), columns_of_u > 0 ? Eigen::ComputeFullU | Eigen::ComputeFullV : 0);
  for (Index i = 0; i < n; ++i) values(i) = jacobi.singularValues()[i] * scale;
  if (columns_of_u == 0) return;
  u.leftCols(n) = product(u.leftCols(n), jacobi.matrixU());
  v = jacobi.matrixV();
}

// Solves R R = T for R in place, where T is upper triangular in blocks of one or two rows.
bool root_of_quasi_triangular(Dense& t) {
  std::vector<Index> starts;
  const Index n = t.rows();
  for (Index i = 0; i < n; i += i + 1 < n && t(i + 1, i) != 0 ? 2 : 1) starts.push_back(i);
  starts.push_back(n);
  for (Index column = 0; column + 1 < std::ssize(starts); ++column) {
    const Index j = starts[column];
    const Index width = starts[column + 1] - j;
    if (width == 1) {
      t(j, j) = std::sqrt(t(j, j));
    } else {
      // With eigenvalues m +- i w, the root is c I + (T - m I) / 2c, where c = Re sqrt(m + i w).
      const double mean = (t(j, j) + t(j + 1, j + 1)) / 2;
      const double half = t(j, j) - mean;
      const double imaginary = std::sqrt(std::abs(half * half + t(j, j + 1) * t(j + 1, j)));
      const double c = std::sqrt(std::complex(mean, imaginary)).real();
      t(j, j + 1) /= 2 * c;
      t(j + 1, j) /= 2 * c;
      t(j, j) = c + half / (2 * c);
      t(j + 1, j + 1) = c - half / (2 * c);
    }
    // Each block X above solves R_ii X + X R_jj = T_ij - sum over k between of R_ik R_kj.
    for (Index row = column - 1; row >= 0; --row) {
      const Index i = starts[row];
      const Index height = starts[row + 1] - i;
      Dense system = Dense::Zero(height * width, height * width);
      Dense x(height * width, 1);
      for (Index e = 0; e < x.size(); ++e) {
        const Index p = e / width;
        const Index q = e % width;
        x(e) = t(i + p, j + q);
        for (Index k = i + height; k < j; ++k) x(e) -= t(i + p, k) * t(k, j + q);
        for (Index k = 0; k < height; ++k) system(e, k * width + q) += t(i + p, i + k);
        for (Index k = 0; k < width; ++k) system(e, p * width + k) += t(j + k, j + q);
      }
      if (!x.isZero(0) && !solve_in_place(system, x)) return false;
      for (Index e = 0; e < x.size(); ++e) t(i + e / width, j + e % width) = x(e);
    }
  }
  return true;
}

}  // namespace

bool cholesky(Matrix a, Matrix lower) {
  Dense factor = load(a);
  if (!factor_cholesky(factor)) return false;
  store(factor, lower);
  return true;
}

bool solve(Matrix a, bool transposed, Matrix b, Matrix x) {
  Dense solution = load(b);
  if (!solve_in_place(load(a, transposed), solution)) return false;
  store(solution, x);
  return true;
}

bool solve_triangular(Matrix a, bool lower, bool transposed, Matrix b, Matrix x) {
  const Dense triangle = load(a, transposed);
  if (!has_nonzero_diagonal(triangle)) return false;
  Dense solution = load(b);
  substitute(triangle, lower != transposed, solution);
  store(solution, x);
  return true;
}

bool invert(Matrix a, bool transposed, Matrix inverse) {
  Dense solution = Dense::Identity(a.rows, a.rows);
  if (!solve_in_place(load(a, transposed), solution)) return false;
  store(solution, inverse);
  return true;
}

int factor_lu(Matrix a, Matrix factors, Matrix order) {
  if (a.size() == 0) return 1;
  const Dense matrix = load(a);
  const Eigen::PartialPivLU<Dense> lu(matrix);
  store(lu.matrixLU(), factors);
  for (Index i = 0; i < a.rows; ++i) order(lu.permutationP().indices()[i]) = static_cast<double>(i);
  return static_cast<int>(lu.permutationP().determinant());
}

bool least_squares_by_cholesky(Matrix a, Matrix b, double ridge, Matrix x) {
  const Dense matrix = load(a);
  const Dense flipped = load(a, true);
  const bool is_tall = a.rows >= a.columns;
  Dense gram = is_tall ? product(flipped, matrix) : product(matrix, flipped);
  gram.diagonal().array() += ridge;
  if (!factor_cholesky(gram)) return false;
  Dense solution = is_tall ? product(flipped, load(b)) : load(b);
  substitute(gram, true, solution);
  substitute(transpose(gram), false, solution);
  store(is_tall ? solution : product(flipped, solution), x);
  return true;
}

void least_squares_by_svd(Matrix a, Matrix b, double ridge, double cutoff, Matrix x) {
  const Index count = std::min(a.rows, a.columns);
  std::vector<double> memory((1 + a.rows + a.columns) * count);
  const Matrix values = {memory.data(), count, 1};
  const Matrix u = {values.data + count, a.rows, count};
  const Matrix v = {u.data + u.size(), a.columns, count};
  svd(a, values, u, v);
  Dense weights = product(load(u, true), load(b));
  for (Index i = 0; i < count; ++i) {
    weights.row(i) *= values(i) <= cutoff * values(0) ? 0 : 1 / (values(i) + ridge / values(i));
  }
  store(product(load(v), weights), x);
}

void qr(Matrix a, Matrix q, Matrix r) {
  const Qr factors = factor_qr(load(a), q.columns);
  store(factors.q, q);
  store(factors.r, r);
}

void svd(Matrix a, Matrix values, Matrix u, Matrix v) {
  const bool is_wide = a.rows < a.columns;
  if (is_wide) std::swap(u, v);
  const Dense tall = load(a, is_wide);
  if (!tall.allFinite()) {
    for (const Matrix result : {values, u, v}) fill(result, kNan);
    return;
  }
  Dense left;
  Dense right;
  tall_svd(tall, u.size() > 0 ? u.columns : 0, values, left, right);
  if (u.size() > 0) store(left, u);
  if (v.size() > 0) store(right, v);
}

bool symmetric_eigen(Matrix a, Matrix values, Matrix vectors) {
  if (a.size() == 0) return true;
  const Dense lower = load(a).triangularView<Eigen::Lower>();
  if (!lower.allFinite()) return false;
  const Eigen::SelfAdjointEigenSolver<Dense> solver(
      lower, vectors.size() > 0 ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return false;
  std::copy_n(solver.eigenvalues().data(), a.rows, values.data);
  if (vectors.size() > 0) store(solver.eigenvectors(), vectors);
  return true;
}

void square_root(Matrix a, Matrix root) {
  fill(root, kNan);
  const Dense matrix = load(a);
  if (a.size() == 0 || !matrix.allFinite()) return;
  const Eigen::RealSchur<Dense> schur(matrix);
  if (schur.info() != Eigen::Success) return;
  Dense middle = schur.matrixT();
  if (!root_of_quasi_triangular(middle)) return;
  store(product(product(schur.matrixU(), middle), transpose(schur.matrixU())), root);
}

}  // namespace flowstone::dense
