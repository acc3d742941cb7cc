# These builds are Clang's, because libFuzzer is. One serves both `make sanitize` and `make fuzz`.
set(FLOWSTONE_SANITIZE "" CACHE STRING "address (with undefined behaviour and fuzzing) or thread")
if(NOT FLOWSTONE_SANITIZE)
  return()
endif()

if(FLOWSTONE_SANITIZE STREQUAL "address")
  set(sanitizers address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-recover=all)
  # Checks on each pointer to a vector make an unrolled kernel take minutes to compile. Its
  # addresses and its arithmetic are still checked.
  set(lighter -fno-sanitize=fuzzer-no-link,alignment,null,object-size,pointer-overflow,vptr
              -fsanitize-address-outline-instrumentation)
  file(GLOB_RECURSE kernels src/backend/cpu/*.cc)
  foreach(kernel ${kernels})
    file(STRINGS ${kernel} is_vectorised REGEX hwy/foreach_target.h)
    if(is_vectorised)
      set_source_files_properties(${kernel} PROPERTIES COMPILE_OPTIONS "${lighter}")
    endif()
  endforeach()
elseif(FLOWSTONE_SANITIZE STREQUAL "thread")
  set(sanitizers thread)
else()
  message(FATAL_ERROR "FLOWSTONE_SANITIZE is address or thread, not ${FLOWSTONE_SANITIZE}")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -fno-omit-frame-pointer -DNDEBUG")
add_compile_options(-fsanitize=${sanitizers})
add_link_options(-fsanitize=${sanitizers})
# Not every file has the same options.
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
