# A Python that starts with the sanitizer's runtime, which the extension needs. Preloading would
# reach every other program that a test starts, and crashes Clang 14's ThreadSanitizer.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
file(CONFIGURE OUTPUT python.cc CONTENT
     "#include <Python.h>\nint main(int count, char** words) { return Py_BytesMain(count, words); }\n")
add_executable(sanitized_python ${CMAKE_CURRENT_BINARY_DIR}/python.cc clocklock.cc)
set_target_properties(sanitized_python PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(sanitized_python PRIVATE Python::Python)
add_dependencies(sanitized_python _engine)
