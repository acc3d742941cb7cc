# Finds the headers of CUDA 13 and cuDNN 9, in NVIDIA's wheels or in a toolkit. Sets
# FLOWSTONE_CUDA_INCLUDES, and cuda_missing to those that are not found.
option(FLOWSTONE_REQUIRE_CUDA "Fail rather than build without the CUDA back end" OFF)
set(FLOWSTONE_NVIDIA_WHEELS "" CACHE PATH "The folder nvidia/ of a site-packages with the headers")

set(cuda_hints "")
foreach(folder ${FLOWSTONE_NVIDIA_WHEELS} ${Python_SITEARCH}/nvidia)
  list(APPEND cuda_hints ${folder}/cu13 ${folder}/cudnn)
endforeach()
list(APPEND cuda_hints $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)

set(FLOWSTONE_CUDA_INCLUDES "")
set(cuda_missing "")
# Each comes in a wheel of its own. A second argument is a line that the header must have.
function(find_cuda_header header)
  find_path(cuda_place ${header} HINTS ${cuda_hints} PATH_SUFFIXES include NO_CACHE)
  if(cuda_place AND ARGC GREATER 1)
    file(STRINGS ${cuda_place}/${header} right_version REGEX "${ARGV1}")
    if(NOT right_version)
      set(cuda_missing ${cuda_missing} "${header} (${cuda_place} has another version)" PARENT_SCOPE)
    endif()
  endif()
  if(NOT cuda_place)
    set(cuda_missing ${cuda_missing} ${header} PARENT_SCOPE)
  elseif(NOT cuda_place IN_LIST FLOWSTONE_CUDA_INCLUDES
         AND NOT cuda_place IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(FLOWSTONE_CUDA_INCLUDES ${FLOWSTONE_CUDA_INCLUDES} ${cuda_place} PARENT_SCOPE)
  endif()
endfunction()

find_cuda_header(cuda.h "^#define CUDA_VERSION 13")
find_cuda_header(crt/host_defines.h)
find_cuda_header(nv/target)
find_cuda_header(nvrtc.h)
find_cuda_header(cublas_v2.h)
find_cuda_header(cudnn_version.h "^#define CUDNN_MAJOR 9")

list(JOIN cuda_missing ", " cuda_missing)
if(cuda_missing AND FLOWSTONE_REQUIRE_CUDA)
  message(FATAL_ERROR "The CUDA back end needs headers of CUDA 13 and cuDNN 9: ${cuda_missing}.\n"
                      "`make cuda` installs them, and CUDA_HOME names a toolkit. "
                      "`make wheel CUDA=0` builds for the CPU alone.\n")
endif()
