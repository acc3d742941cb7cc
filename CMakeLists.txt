cmake_minimum_required(VERSION 3.22)
project(flowstone VERSION 0.1.0 LANGUAGES CXX)

option(FLOWSTONE_PYTHON "Build the Python extension" ON)
option(FLOWSTONE_CPP_API "Build the C++ library" ON)
option(FLOWSTONE_TESTS "Build the C++ tests" OFF)
option(FLOWSTONE_BENCHMARKS "Build the benchmarks of single kernels" OFF)
option(FLOWSTONE_IN_PLACE "Put the extension beside the Python sources" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A multiply and an add are fused only where the source says so, or results would vary by build.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/Sanitizers.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Messages.cmake)

# Every kernel is compiled once per target. These leave AVX-512, AVX2, NEON and the portable one,
# all with vectors of a size known when compiling, which register tiles need.
add_compile_definitions(
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

# A layer is a folder of src/. Layers are object libraries, because ops register themselves and
# a static library would drop them.
add_library(flowstone_engine INTERFACE)
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX /src/backend/cuda/)
  add_library(flowstone_${name} OBJECT ${sources})
  target_include_directories(flowstone_${name} PUBLIC src)
  target_link_libraries(flowstone_${name} PUBLIC ${ARGN})
  set(objects "$<FILTER:$<TARGET_OBJECTS:flowstone_${name}>,EXCLUDE,cmake_pch>")
  target_link_libraries(flowstone_engine INTERFACE flowstone_${name} "${objects}")
endfunction()

add_layer(core fmt::fmt Threads::Threads)
add_layer(formats flowstone_core flowstone_messages)
target_link_libraries(flowstone_formats PUBLIC JPEG::JPEG PNG::PNG Snappy::snappy ZLIB::ZLIB)
add_layer(backend flowstone_core hwy::hwy)
include(cmake/Cuda.cmake)
add_layer(graph flowstone_backend flowstone_formats)
add_layer(autodiff flowstone_graph)
add_layer(plan flowstone_graph)
add_layer(runtime flowstone_plan)
add_layer(ops flowstone_runtime)
target_link_libraries(flowstone_ops PRIVATE Eigen3::Eigen)
target_link_libraries(flowstone_ops PUBLIC ${FARMHASH_LIBRARY} ${RE2_LIBRARY})

# Parsing these headers is about half the work of compiling a file.
foreach(layer formats backend graph autodiff plan runtime ops)
  target_precompile_headers(flowstone_${layer} PRIVATE <algorithm> <cmath> <filesystem> <map>
                            <mutex> <optional> <unordered_map> <vector> src/core/tensor.h)
endforeach()
target_precompile_headers(flowstone_ops PRIVATE src/ops/common.h)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cc)
if(FLOWSTONE_PYTHON)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_engine NB_SUPPRESS_WARNINGS NOSTRIP ${binding_sources})
  target_link_libraries(_engine PRIVATE flowstone_engine Python::NumPy)
  add_dependencies(_engine flowstone_descriptors)
  install(TARGETS _engine LIBRARY DESTINATION flowstone)
  if(FLOWSTONE_IN_PLACE)
    set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                             ${PROJECT_SOURCE_DIR}/python/flowstone)
  endif()
endif()

if(FLOWSTONE_CPP_API)
  include(cmake/Api.cmake)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cc)
if(FLOWSTONE_TESTS)
  add_executable(engine_tests ${test_sources})
  # Optimising GoogleTest's macros takes longer than running the tests.
  target_compile_options(engine_tests PRIVATE -O1)
  target_precompile_headers(engine_tests PRIVATE <gtest/gtest.h> <random>)
  target_link_libraries(engine_tests PRIVATE flowstone_engine GTest::gtest_main)
  add_subdirectory(tests/fuzz fuzz)
endif()

if(FLOWSTONE_TESTS AND FLOWSTONE_HAS_CUDA)
  add_subdirectory(tests/cuda_double cuda_double)
  file(GLOB cuda_test_sources CONFIGURE_DEPENDS tests/cpp/cuda/*.cc)
  add_executable(cuda_tests ${cuda_test_sources})
  target_compile_options(cuda_tests PRIVATE -O1)
  target_include_directories(cuda_tests PRIVATE tests/cpp)
  target_precompile_headers(cuda_tests PRIVATE <gtest/gtest.h> <random>)
  target_link_libraries(cuda_tests PRIVATE flowstone_backend flowstone_core GTest::gtest)
  add_dependencies(cuda_tests cuda_double)
elseif(FLOWSTONE_TESTS)
  add_custom_target(cuda_tests)
endif()

if(FLOWSTONE_SANITIZE AND FLOWSTONE_PYTHON)
  add_subdirectory(tests/sanitize sanitize)
endif()

if(FLOWSTONE_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(kernel_benchmarks bench/kernels.cc)
  target_link_libraries(kernel_benchmarks PRIVATE flowstone_backend flowstone_core
                                                  benchmark::benchmark)
endif()
