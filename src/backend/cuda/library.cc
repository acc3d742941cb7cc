#include "backend/cuda/library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "core/error.h"

namespace flowstone::cuda {

Library::Library(std::string soname) : soname_(std::move(soname)) {
  std::string file = soname_;
  for (const std::string& folder : library_folders()) {
    const std::string candidate = folder + "/" + soname_;
    if (access(candidate.c_str(), F_OK) == 0) {
      file = candidate;
      break;
    }
  }
  handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  const std::string cause = dlerror();
  fail(Code::kFailedPrecondition, "cannot load {}, which comes with {} ({})", soname_,
       soname_.starts_with("libcuda.") ? "NVIDIA's driver" : "flowstone's `cuda` extra", cause);
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    fail(Code::kFailedPrecondition, "{} lacks {}, so it is probably too old", soname_, name);
  }
  return address;
}

std::string Library::path(const char* name) const {
  Dl_info place{};
  return dladdr(symbol(name), &place) != 0 ? place.dli_fname : soname_;
}

void Library::load_beside(const std::string& file) const {
  link_map* loaded = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return;
  const std::string own = loaded->l_name;
  dlopen((own.substr(0, own.rfind('/') + 1) + file).c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::vector<std::string>& library_folders() {
  static auto* folders = new std::vector<std::string>;
  return *folders;
}

}  // namespace flowstone::cuda
