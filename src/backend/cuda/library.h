#pragma once

#include <string>
#include <vector>

namespace flowstone::cuda {

// One of NVIDIA's shared libraries, which stays loaded for as long as the process.
class Library {
 public:
  // Looks in the library folders and then in the system's places. Throws FailedPrecondition.
  explicit Library(std::string soname);

  // Throws FailedPrecondition if the library lacks it.
  void* symbol(const char* name) const;
  // The file that holds a symbol of it.
  std::string path(const char* name) const;
  // Loads a file that lies beside it, if there is one. NVIDIA's libraries ask for their parts by
  // bare names, for which the loader prefers one that is loaded to any on its search path.
  void load_beside(const std::string& file) const;

 private:
  std::string soname_;
  void* handle_ = nullptr;
};

// Set once, before any library is loaded.
std::vector<std::string>& library_folders();

}  // namespace flowstone::cuda

#define FLOWSTONE_CUDA_QUOTE(name) #name
// Declares a member that points to the function `name` of the member `library`. The name is
// expanded first, as NVIDIA's headers map many to versioned ones:
//   struct Blas { Library library{"libcublas.so.13"}; FLOWSTONE_CUDA_FUNCTION(cublasCreate); };
#define FLOWSTONE_CUDA_FUNCTION(name)                               \
  decltype(&::name) name = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<decltype(&::name)>(library.symbol(FLOWSTONE_CUDA_QUOTE(name)))
