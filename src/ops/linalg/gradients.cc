#include "ops/linalg/gradients.h"

#include "ops/math_support.h"
#include "ops/views.h"

namespace flowstone::linalg {
namespace {

using math::call;

// A batch of matrices, or their transposes, as an operand of a product.
struct Factor {
  Factor(Term term, bool transposed = false) : term(term), transposed(transposed) {}
  Term term;
  bool transposed;
};

Factor flip(Term x) { return {x, true}; }

Term times(Factor a, Factor b) {
  return a.term.builder->op("BatchMatMulV2", {a.term, b.term},
                            {{"adj_x", a.transposed}, {"adj_y", b.transposed}});
}

Term integer(Term near, int64_t value) { return near.builder->integer(value); }
Term expand(Term x, int axis) { return call("ExpandDims", x, integer(x, axis)); }
Term join(Term a, Term b, int axis) { return call("ConcatV2", a, b, integer(a, axis)); }
Term range(Term first, Term last) { return call("Range", first, last, integer(first, 1)); }
Term axis_from_end(Term x, int axis) { return rank_of(x) + integer(x, axis); }
Term size_along(Term x, int axis) { return call("Gather", shape_of(x), axis_from_end(x, axis)); }

Term transpose(Term x) {
  const Term last = call("Pack", axis_from_end(x, -1), axis_from_end(x, -2));
  return call("Transpose", x, join(range(integer(x, 0), axis_from_end(x, -2)), last, 0));
}

// Positions before `count`, and from it on, along an axis that is counted from the end.
Term head(Term x, int axis, Term count) {
  return call("GatherV2", x, range(integer(x, 0), count), integer(x, axis));
}
Term tail(Term x, int axis, Term count) {
  return call("GatherV2", x, range(count, size_along(x, axis)), integer(x, axis));
}

Term triangle(Term x, bool lower) {
  return call("MatrixBandPart", x, integer(x, lower ? -1 : 0), integer(x, lower ? 0 : -1));
}

Term lower_with_half_diagonal(Term x) {
  return call("MatrixSetDiag", triangle(x, true), call("MatrixDiagPart", x) * 0.5);
}

Term identity_like(Term x) {
  return call("MatrixDiag", zeros_like(call("MatrixDiagPart", x)) + 1.0);
}

Term substitute(Factor a, bool lower, Term b) {
  return b.builder->op("MatrixTriangularSolve", {a.term, b},
                       {{"lower", lower}, {"adjoint", a.transposed}});
}

// 1 / (v[j] - v[i]) at [i, j], and 0 on the diagonal.
Term inverse_gaps(Term v) {
  const Term gaps = call("MatrixSetDiag", expand(v, -2) - expand(v, -1), zeros_like(v) + 1.0);
  return call("MatrixSetDiag", 1.0 / gaps, zeros_like(v));
}

// The gradient of A in op(A) x = b, given that of b.
Term system_gradient(GradientContext& g, Term db) {
  return g.attr("adjoint").as_bool() ? -times(g.output(), flip(db)) : -times(db, flip(g.output()));
}

Term scaled_inverse_transpose(GradientContext& g, Term scale) {
  return expand(expand(scale, -1), -1) * g.op("MatrixInverse", {g.input(0)}, {{"adjoint", true}});
}

// Rows less columns, if both are known.
std::optional<int64_t> excess_rows(Term x) {
  const Shape& shape = x.shape();
  if (shape.dim(-2) == kUnknown || shape.dim(-1) == kUnknown) return std::nullopt;
  return shape.dim(-2) - shape.dim(-1);
}

// For an input that is not wide, so that R is square.
Term thin_qr_gradient(Term q, Term r, Term dq, Term dr) {
  const Term lower = lower_with_half_diagonal(times(r, flip(dr)) - times(flip(dq), q));
  const Term sum = dq + times(q, lower) + times(q, flip(lower));
  return transpose(substitute(r, false, transpose(sum)));
}

}  // namespace

void cholesky_gradient(GradientContext& g) {
  const Term l = g.output();
  const Term inner = lower_with_half_diagonal(times(flip(l), g.grad()));
  const Term whole = substitute(flip(l), true, transpose(substitute(flip(l), true, inner)));
  g.set(0, (whole + transpose(whole)) * 0.5);
}

void solve_gradient(GradientContext& g) {
  const Term db =
      g.op("MatrixSolve", {g.input(0), g.grad()}, {{"adjoint", !g.attr("adjoint").as_bool()}});
  if (g.needs(0)) g.set(0, system_gradient(g, db));
  if (g.needs(1)) g.set(1, db);
}

void triangular_solve_gradient(GradientContext& g) {
  const bool lower = g.attr("lower").as_bool();
  const Term db = substitute({g.input(0), !g.attr("adjoint").as_bool()}, lower, g.grad());
  if (g.needs(0)) g.set(0, triangle(system_gradient(g, db), lower));
  if (g.needs(1)) g.set(1, db);
}

void tridiagonal_solve_gradient(GradientContext& g) {
  // Position i of the result holds position i + step of x, or zero if there is none.
  const auto shifted = [&](Term x, int axis, int step) {
    const Term size = size_along(x, axis);
    const Term sources = range(g.integer(0), size) + g.integer(step);
    const Term wrapped = call("FloorMod", sources, size);
    const Term exists = call("Equal", sources, wrapped);
    return math::zero_unless(axis == -1 ? exists : expand(exists, -1),
                             call("GatherV2", x, wrapped, g.integer(axis)));
  };
  const auto stack = [&](Term above, Term on, Term below) {
    return g.op("Pack", {above, on, below}, {{"axis", -2}});
  };
  const auto bands = g.outputs("Unpack", {g.input(0)}, {{"num", 3}, {"axis", -2}});
  const Term transposed = stack(shifted(bands[2], -1, 1), bands[1], shifted(bands[0], -1, -1));
  const Term db = g.op("TridiagonalSolve", {transposed, g.grad()}, g.attrs({"partial_pivoting"}));
  if (g.needs(1)) g.set(1, db);
  if (!g.needs(0)) return;
  const auto band = [&](Term x) { return -reduce_sum(db * x, g.integer(-1)); };
  const Term x = g.output();
  g.set(0, stack(band(shifted(x, -2, 1)), band(x), band(shifted(x, -2, -1))));
}

// Only the smaller Gram matrix can be inverted, and the shapes may be unknown. So both cases are
// built, and the one that does not apply works on no columns or no rows of A.
void least_squares_gradient(GradientContext& g) {
  const Term a = g.input(0);
  const Term b = g.input(1);
  const Term x = g.output();
  const Term dx = g.grad();
  const Term db = g.op("MatrixSolveLs", {transpose(a), dx, g.input(2)}, g.attrs({"fast"}));
  if (g.needs(1)) g.set(1, db);
  if (!g.needs(0) && !g.needs(2)) return;

  const Term ridge = cast(g.input(2), a.dtype());
  const auto solve_gram = [&](Term gram, Term rhs) {
    const Term l = call("Cholesky", gram + ridge * identity_like(gram));
    return substitute(flip(l), true, substitute(l, true, rhs));
  };
  const Term is_tall = call("GreaterEqual", size_along(a, -2), size_along(a, -1));
  const Term columns = select(is_tall, size_along(a, -1), g.integer(0));
  const Term rows = select(is_tall, g.integer(0), size_along(a, -2));
  const Term tall = head(a, -1, columns);
  const Term wide = head(a, -2, rows);
  const Term z = solve_gram(times(flip(tall), tall), head(dx, -2, columns));
  const Term t = solve_gram(times(wide, flip(wide)), head(b, -2, rows));
  if (g.needs(0)) {
    const Term either = join(flat(times(b - times(a, x), flip(z))),
                             flat(times(t, flip(dx - times(flip(a), db)))), 0);
    g.set(0, reshape(either, shape_of(a)) - times(db, flip(x)));
  }
  if (g.needs(2)) {
    const Term either = join(flat(z * head(x, -2, columns)), flat(t * head(db, -2, rows)), 0);
    g.set(2, cast(-reduce_sum(either, g.integer(0)), DType::kFloat64));
  }
}

void inverse_gradient(GradientContext& g) {
  const bool adjoint = g.attr("adjoint").as_bool();
  const Factor y = {g.output(), !adjoint};
  g.set(0, -times(y, times({g.grad(), adjoint}, y)));
}

void determinant_gradient(GradientContext& g) {
  g.set(0, scaled_inverse_transpose(g, g.grad() * g.output()));
}

void log_determinant_gradient(GradientContext& g) {
  g.set(0, scaled_inverse_transpose(g, g.grad(1)));
}

void eigen_gradient(GradientContext& g) {
  const bool has_vectors = g.attr("compute_v").as_bool();
  const Term v = has_vectors ? g.output(1) : g.outputs("SelfAdjointEigV2", {g.input(0)})[1];
  Term inner = call("MatrixDiag", g.grad(0));
  if (has_vectors && g.incoming(1)) {
    inner = inner + inverse_gaps(g.output(0)) * times(flip(v), g.grad(1));
  }
  // Only the lower triangle was read.
  const Term whole = times(v, times(inner, flip(v)));
  g.set(0, lower_with_half_diagonal(whole + transpose(whole)));
}

void svd_gradient(GradientContext& g) {
  const bool has_vectors = g.attr("compute_uv").as_bool();
  const bool uses_vectors = has_vectors && (g.incoming(1) || g.incoming(2));
  const std::optional<int64_t> excess = excess_rows(g.input(0));
  const bool is_full = g.attr("full_matrices").as_bool() && excess != 0;
  if (!uses_vectors) {
    const std::vector<Term> thin = has_vectors && !is_full
                                       ? std::vector{g.output(0), g.output(1), g.output(2)}
                                       : g.outputs("Svd", {g.input(0)});
    g.set(0, times(thin[1] * expand(g.grad(0), -2), flip(thin[2])));
    return;
  }
  if (is_full && (!excess || std::abs(*excess) > 1)) {
    fail(Code::kUnimplemented,
         "full singular vectors have a gradient only if rows and columns are known to differ by "
         "at most 1, but the shape is {}",
         g.input(0).shape());
  }
  const Term s = g.output(0);
  const Term gaps = inverse_gaps(s * s);
  const Term row = expand(s, -2);
  const auto thin = [&](Term x) { return is_full ? head(x, -1, size_along(s, -1)) : x; };
  // What the singular vectors of one side add, as the factor before the other side's transpose.
  const auto through_vectors = [&](int side, bool spans_all) {
    const Term w = thin(g.output(side));
    const Term dw = thin(g.grad(side));
    const Term within = times(flip(w), dw);
    const Term turned = times(w, gaps * (within - transpose(within))) * row;
    if (spans_all) return turned;
    Term outside = dw - times(w, within);
    if (is_full) {
      const auto rest = [&](Term x) { return tail(x, -1, size_along(s, -1)); };
      outside = outside - times(rest(g.output(side)), times(flip(rest(g.grad(side))), w));
    }
    return turned + outside / row;
  };
  const Term u = thin(g.output(1));
  Term left = u * expand(g.grad(0), -2);
  if (g.incoming(1)) left = left + through_vectors(1, excess && *excess <= 0);
  Term sum = times(left, flip(thin(g.output(2))));
  if (g.incoming(2)) sum = sum + times(u, flip(through_vectors(2, excess && *excess >= 0)));
  g.set(0, sum);
}

void qr_gradient(GradientContext& g) {
  const std::optional<int64_t> excess = excess_rows(g.input(0));
  if (g.attr("full_matrices").as_bool() && (!excess || *excess > 0)) {
    fail(Code::kUnimplemented,
         "a full QR decomposition has a gradient only if the input is known not to be tall, but "
         "the shape is {}",
         g.input(0).shape());
  }
  const Term q = g.output(0);
  const Term r = g.output(1);
  const Term dr = g.grad(1);
  if (excess && *excess >= 0) {
    g.set(0, thin_qr_gradient(q, r, g.grad(0), dr));
    return;
  }
  // A = [X Y], where X decides Q, and the rest of R is Q^T Y.
  const Term side = size_along(r, -2);
  const Term rest = tail(dr, -1, side);
  const Term dq = g.grad(0) + times(tail(g.input(0), -1, side), flip(rest));
  g.set(0,
        join(thin_qr_gradient(q, head(r, -1, side), dq, head(dr, -1, side)), times(q, rest), -1));
}

// Solves S^T X + X S^T = G as one system in the n^2 elements of X.
void square_root_gradient(GradientContext& g) {
  const Term s = g.output();
  const Term one = identity_like(s);
  const auto kronecker = [](Term a, Term b) {
    return expand(expand(a, -2), -1) * expand(expand(b, -3), -2);
  };
  const Term count = size_along(s, -1) * size_along(s, -1);
  const auto matrices = [&](Term x, Term columns) {
    const Term batch = elements_before(shape_of(s), g.integer(-2));
    return reshape(x, join(batch, call("Pack", count, columns), 0));
  };
  const Term system = matrices(kronecker(s, one) + kronecker(one, transpose(s)), count);
  const Term x =
      g.op("MatrixSolve", {system, matrices(g.grad(), g.integer(1))}, {{"adjoint", true}});
  g.set(0, reshape(x, shape_of(s)));
}

}  // namespace flowstone::linalg
