// Every expression is evaluated into the one type Dense, since each new kind costs compile time.

#include "ops/linalg/dense.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <algorithm>
#include <complex>
#include <limits>
#include <utility>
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
  if (columns_of_q > 0) factors.householderQ().applyThisOnTheLeft(result.q);
  result.r = factors.matrixQR().triangularView<Eigen::Upper>();
  return result;
}

// A = U B V^T, where B has only a diagonal and the one above it. Empty U and V are not kept up.
// The method is Golub and Kahan's; Eigen's Jacobi SVD is far slower, and its other slow to compile.
class Bidiagonal {
 public:
  Bidiagonal(Dense square, bool with_vectors) : diagonal(square.rows()), above_(square.rows()) {
    const Index n = square.rows();
    u = v = Dense::Identity(with_vectors ? n : 0, n);
    Eigen::VectorXd workspace(n);
    Eigen::VectorXd normal;
    double tau = 0;
    const auto find_reflection = [&](const Eigen::VectorXd& x, double& length) {
      normal.resize(x.size() - 1);
      x.makeHouseholder(normal, tau, length);
    };
    const auto reflect_columns = [&](Dense& x, Index top, Index left) {
      if (top >= x.rows()) return;
      x.bottomRightCorner(x.rows() - top, n - left)
          .applyHouseholderOnTheRight(normal, tau, workspace.data());
    };
    for (Index k = 0; k < n; ++k) {
      find_reflection(square.col(k).tail(n - k), diagonal[k]);
      square.bottomRightCorner(n - k, n - k)
          .applyHouseholderOnTheLeft(normal, tau, workspace.data());
      reflect_columns(u, 0, k);
      if (k + 1 == n) break;
      find_reflection(square.row(k).tail(n - k - 1).transpose(), above_[k]);
      reflect_columns(square, k + 1, k + 1);
      reflect_columns(v, 0, k + 1);
    }
  }

  // Rotates the upper diagonal away. False if that does not converge.
  bool diagonalize() {
    double norm = 0;
    for (Index i = 0; i < std::ssize(diagonal); ++i) {
      norm = std::max(norm, std::abs(diagonal[i]) + std::abs(above_[i]));
    }
    const auto is_noise = [&](double x) {
      return std::abs(x) <= norm * std::numeric_limits<double>::epsilon();
    };
    Index steps_left = 100 * std::ssize(diagonal);
    for (Index last = std::ssize(diagonal) - 1; last > 0;) {
      Index first = last;
      while (first > 0 && !is_noise(above_[first - 1])) --first;
      if (first == last) {
        --last;
        continue;
      }
      if (--steps_left < 0) return false;
      Index zero = first;
      while (zero < last && !is_noise(diagonal[zero])) ++zero;
      if (zero < last) {
        clear_row(zero, last);
      } else {
        shifted_step(first, last);
      }
    }
    return true;
  }

  Dense u;
  Dense v;
  std::vector<double> diagonal;

 private:
  // Turns (x, y) into (length, 0).
  struct Rotation {
    Rotation(double x, double y)
        : length(std::hypot(x, y)),
          c(length > 0 ? x / length : 1),
          s(length > 0 ? y / length : 0) {}
    void apply(double& x, double& y) const {
      const double turned = c * x + s * y;
      y = c * y - s * x;
      x = turned;
    }
    void apply(Dense& x, Index p, Index q) const {
      if (x.size() > 0) x.applyOnTheRight(p, q, Eigen::JacobiRotation<double>(c, -s));
    }
    double length;
    double c;
    double s;
  };

  // For a row whose diagonal element is zero.
  void clear_row(Index row, Index last) {
    double bulge = std::exchange(above_[row], 0);
    for (Index j = row + 1; j <= last; ++j) {
      const Rotation turn(diagonal[j], bulge);
      diagonal[j] = turn.length;
      bulge = 0;
      if (j < last) turn.apply(above_[j], bulge);
      turn.apply(u, j, row);
    }
  }

  // One implicit QR step on B^T B, with Wilkinson's shift.
  void shifted_step(Index first, Index last) {
    const auto square = [](double x) { return x * x; };
    const double top =
        square(diagonal[last - 1]) + (last - 1 > first ? square(above_[last - 2]) : 0);
    const double bottom = square(diagonal[last]) + square(above_[last - 1]);
    const double corner = diagonal[last - 1] * above_[last - 1];
    const double half = (top - bottom) / 2;
    const double shift =
        bottom - square(corner) / (half + std::copysign(std::hypot(half, corner), half));
    double bulge = diagonal[first] * above_[first];
    for (Index k = first; k < last; ++k) {
      const Rotation right(k == first ? square(diagonal[k]) - shift : above_[k - 1], bulge);
      if (k > first) above_[k - 1] = right.length;
      bulge = 0;
      right.apply(diagonal[k], above_[k]);
      right.apply(bulge, diagonal[k + 1]);
      right.apply(v, k, k + 1);
      const Rotation left(diagonal[k], bulge);
      diagonal[k] = left.length;
      bulge = 0;
      left.apply(above_[k], diagonal[k + 1]);
      if (k + 1 < last) left.apply(bulge, above_[k + 1]);
      left.apply(u, k, k + 1);
    }
  }

  std::vector<double> above_;
};

// Through the square factor R. `u` gets `columns_of_u` columns: with none, there are no vectors.
bool tall_svd(const Dense& a, Index columns_of_u, Matrix values, Dense& u, Dense& v) {
  const Index n = a.cols();
  // Scaling keeps squares in range.
  const double greatest = a.size() == 0 ? 0 : a.cwiseAbs().maxCoeff();
  const double scale = greatest > 0 ? greatest : 1;
  Qr factors = factor_qr(a / scale, columns_of_u);
  u = std::move(factors.q);
  if (n == 0) return true;
  Bidiagonal core(factors.r.topRows(n), columns_of_u > 0);
  if (!core.diagonalize()) return false;
  std::vector<double>& found = core.diagonal;
  for (Index i = 0; i < n; ++i) {
    const Index next =
        std::max_element(found.begin() + i, found.end(),
                         [](double x, double y) { return std::abs(x) < std::abs(y); }) -
        found.begin();
    std::swap(found[i], found[next]);
    values(i) = std::abs(found[i]) * scale;
    if (columns_of_u == 0) continue;
    core.u.col(i).swap(core.u.col(next));
    core.v.col(i).swap(core.v.col(next));
    if (found[i] < 0) core.v.col(i) *= -1;
  }
  if (columns_of_u > 0) u.leftCols(n) = product(u.leftCols(n), core.u);
  v = std::move(core.v);
  return true;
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
  Dense left;
  Dense right;
  if (!tall.allFinite() || !tall_svd(tall, u.size() > 0 ? u.columns : 0, values, left, right)) {
    for (const Matrix result : {values, u, v}) fill(result, kNan);
    return;
  }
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
