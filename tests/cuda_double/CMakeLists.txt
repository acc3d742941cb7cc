# Stand-ins for NVIDIA's libraries, which run kernels on the host. They are never installed.
function(add_double name version)
  add_library(${name}_standin SHARED ${ARGN})
  set_target_properties(${name}_standin PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                                                   CXX_VISIBILITY_PRESET default)
  target_include_directories(${name}_standin PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${name}_standin SYSTEM PRIVATE ${FLOWSTONE_CUDA_INCLUDES})
  add_dependencies(cuda_double ${name}_standin)
endfunction()

add_custom_target(cuda_double)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cc)
add_double(cuda 1 ${driver_sources} ${PROJECT_SOURCE_DIR}/src/core/denormals.cc)
target_link_libraries(cuda_standin PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
set_property(SOURCE driver/modules.cc PROPERTY COMPILE_DEFINITIONS
             CUDA_DOUBLE_COMPILER="${CMAKE_CXX_COMPILER}"
             CUDA_DOUBLE_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
             CUDA_DOUBLE_BINARY_DIR="${CMAKE_CURRENT_BINARY_DIR}")
set_source_files_properties(driver/grid.cc driver/memory.cc PROPERTIES
                            COMPILE_OPTIONS -fno-semantic-interposition)

file(GLOB libraries CONFIGURE_DEPENDS libraries/*)
foreach(library ${libraries})
  if(library MATCHES "/([a-zA-Z]+)\\.([0-9]+)(\\.cc)?$")
    set(name ${CMAKE_MATCH_1})
    if(IS_DIRECTORY ${library})
      file(GLOB library CONFIGURE_DEPENDS ${library}/*.cc)
    endif()
    add_double(${name} ${CMAKE_MATCH_2} ${library})
    target_link_libraries(${name}_standin PRIVATE cuda_standin)
  endif()
endforeach()

# Flowstone prefers NVIDIA's wheels to the library path, so the double poses as the first of them.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/site/nvidia/double)
file(CREATE_LINK ../../.. ${CMAKE_CURRENT_BINARY_DIR}/site/nvidia/double/lib SYMBOLIC)

list(TRANSFORM FLOWSTONE_CUDA_INCLUDES APPEND /.. OUTPUT_VARIABLE toolkits)
find_library(FLOWSTONE_NVRTC libnvrtc.so.13 HINTS ${toolkits} PATH_SUFFIXES lib64 lib)
file(CREATE_LINK ${FLOWSTONE_NVRTC} ${CMAKE_CURRENT_BINARY_DIR}/real_nvrtc SYMBOLIC)

configure_file(run.in run @ONLY)
