# Links only in a build with FLOWSTONE_SANITIZE=address. Others list it for clang-tidy.
add_executable(fuzzer EXCLUDE_FROM_ALL files.cc graphs.cc main.cc mutations.cc)
target_link_libraries(fuzzer PRIVATE flowstone_engine)
# main.cc stands between the engine and allocate, deallocate, new, new[] and open_file.
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer
  LINKER:--wrap=_ZN9flowstone8allocateEm,--wrap=_ZN9flowstone10deallocateEPvm
  LINKER:--wrap=_Znwm,--wrap=_Znam
  LINKER:--wrap=_ZN9flowstone9open_fileERKNSt10filesystem7__cxx114pathEPKc)
# Paths through the harness are not worth exploring.
target_compile_options(fuzzer PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=fuzzer-no-link>)
