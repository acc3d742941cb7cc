#pragma once

#include "graph/gradient_context.h"

namespace flowstone::linalg {

void cholesky_gradient(GradientContext& g);
void solve_gradient(GradientContext& g);
void triangular_solve_gradient(GradientContext& g);
void tridiagonal_solve_gradient(GradientContext& g);
void least_squares_gradient(GradientContext& g);
void inverse_gradient(GradientContext& g);
void determinant_gradient(GradientContext& g);
void log_determinant_gradient(GradientContext& g);
void eigen_gradient(GradientContext& g);
void svd_gradient(GradientContext& g);
void qr_gradient(GradientContext& g);
void square_root_gradient(GradientContext& g);

}  // namespace flowstone::linalg
