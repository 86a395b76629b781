#pragma once

#include <dlfcn.h>

#include "base/error.hpp"

namespace rdma_probe::transport {

// A library loaded at run time, so that nodes without it run the same binary. It is never unloaded.
class SharedLibrary {
 public:
  SharedLibrary(const char* file, const char* remedy) : file_(file), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error("{}; {}", dlerror(), remedy);
  }

  template <class Function>
  void bind_if_present(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <class Function>
  void bind(Function*& function, const char* name) const {
    bind_if_present(function, name);
    if (function == nullptr) throw Error("{} has no {}; install a newer one", file_, name);
  }

 private:
  const char* file_;
  void* handle_;
};

}  // namespace rdma_probe::transport
