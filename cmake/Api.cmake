# The C++ API: a shared library of the engine's own object files, and its CMake package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB api_sources CONFIGURE_DEPENDS src/api/*.cc)
add_library(flowstone SHARED ${api_sources})
target_compile_features(flowstone PUBLIC cxx_std_20)
target_include_directories(flowstone PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(flowstone PRIVATE flowstone_engine)
target_link_options(flowstone PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/api.map)
# A sanitizer's runtime is part of the program, not of the library.
if(NOT FLOWSTONE_SANITIZE)
  target_link_options(flowstone PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(
  flowstone PROPERTIES VERSION ${PROJECT_VERSION}
                       SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# These sources only forward to the engine.
target_compile_options(flowstone PRIVATE -O1)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/flowstone)
write_basic_package_version_file(flowstone-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS flowstone EXPORT flowstone LIBRARY COMPONENT cpp)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT cpp)
install(EXPORT flowstone NAMESPACE flowstone:: FILE flowstone-config.cmake
        DESTINATION ${package_dir} COMPONENT cpp)
install(FILES ${PROJECT_BINARY_DIR}/flowstone-config-version.cmake DESTINATION ${package_dir}
        COMPONENT cpp)

if(FLOWSTONE_TESTS)
  file(GLOB api_test_sources CONFIGURE_DEPENDS tests/api/*.cc)
  add_executable(api_tests ${api_test_sources})
  target_compile_options(api_tests PRIVATE -O0)
  target_link_libraries(api_tests PRIVATE flowstone GTest::gtest_main)
endif()

# Never built here: this gives clang-tidy the commands for the examples.
file(GLOB example_sources examples/cpp/*.cc)
add_library(flowstone_examples OBJECT EXCLUDE_FROM_ALL ${example_sources})
target_link_libraries(flowstone_examples PRIVATE flowstone)
