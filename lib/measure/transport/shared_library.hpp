#pragma once

#include <dlfcn.h>

#include "base/error.hpp"

namespace rdma_probe::transport {

// A library loaded at run time, so that nodes without it run the same binary. It is never unloaded.
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file, const char* remedy)
      : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw Error("{}; {}", dlerror(), remedy);
  }

  // It becomes a pointer to any function, so that each one's type and name stand together.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol function_if_present(const char* name) const { return {dlsym(handle_, name)}; }
  Symbol function(const char* name) const {
    if (function_if_present(name).address == nullptr) throw Error("{} has no {}; install a newer one", file_, name);
    return function_if_present(name);
  }

 private:
  std::string file_;
  void* handle_;
};

}  // namespace rdma_probe::transport
