# Finds the system's libraries. If any is missing, one message says how to install them all.

find_package(Threads REQUIRED)
find_package(Eigen3 3.4 QUIET NO_MODULE)
find_package(fmt QUIET)
find_package(hwy QUIET)
find_package(Protobuf QUIET)

set(missing "")
macro(needs found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()

needs(Eigen3_FOUND libeigen3-dev)
needs(fmt_FOUND libfmt-dev)
needs(hwy_FOUND libhwy-dev)
needs(Protobuf_FOUND libprotobuf-dev)
needs(Protobuf_PROTOC_EXECUTABLE protobuf-compiler)
if(FLOWSTONE_TESTS)
  find_package(GTest QUIET)
  needs(GTest_FOUND libgtest-dev)
endif()
if(FLOWSTONE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy)
  needs(Python_Development.Module_FOUND python3-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "flowstone needs more system packages. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing}\n")
endif()
