// The tests of this folder need a GPU or the test double, and fail without.
#include <gtest/gtest.h>

#include <iostream>

#include "backend/cuda/cuda.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (flowstone::cuda::gpu_count() == 0) {
    std::cerr << "No GPU to test: " << flowstone::cuda::why_no_gpu() << "\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
