# The CUDA back end needs only NVIDIA's headers: the libraries are loaded at run time.
option(FLOWSTONE_CUDA "Build the CUDA back end if its headers are found" ON)
include(cmake/CudaHeaders.cmake)

set(cuda_folder ${PROJECT_SOURCE_DIR}/src/backend/cuda)
if(NOT FLOWSTONE_CUDA OR cuda_missing)
  if(FLOWSTONE_CUDA)
    message(STATUS "Building without the CUDA back end. Missing headers: ${cuda_missing}")
  endif()
  set(FLOWSTONE_HAS_CUDA OFF)
  target_sources(flowstone_backend PRIVATE ${cuda_folder}/absent.cc)
  return()
endif()
set(FLOWSTONE_HAS_CUDA ON)

# Each kernels/<name>.cuh becomes a row {"<name>", "<text>"} of kernel_texts.inc.
file(GLOB kernel_files CONFIGURE_DEPENDS ${cuda_folder}/kernels/*.cuh)
list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/src/backend/random_formulas.h
     ${PROJECT_SOURCE_DIR}/src/backend/scalar_formulas.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(kernel_rows "")
foreach(file ${kernel_files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND kernel_rows "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT cuda/kernel_texts.inc CONTENT "@kernel_rows@" @ONLY)

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${cuda_folder}/*.cc)
list(REMOVE_ITEM cuda_sources ${cuda_folder}/absent.cc)
target_sources(flowstone_backend PRIVATE ${cuda_sources})
list(TRANSFORM FLOWSTONE_CUDA_INCLUDES PREPEND -isystem OUTPUT_VARIABLE cuda_options)
set_source_files_properties(${cuda_sources} PROPERTIES COMPILE_OPTIONS "${cuda_options}"
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/cuda)
target_link_libraries(flowstone_backend PUBLIC ${CMAKE_DL_LIBS})
