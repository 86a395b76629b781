#include <dlfcn.h>
#include <unistd.h>

#include "plugin.hpp"

namespace rdma_probe::plugin {

Path program_path() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&program_path), &self);
  std::error_code ignored;
  Path prefix = std::filesystem::canonical(self.dli_fname, ignored).parent_path().parent_path();
  // <prefix>/lib/slurm, or <prefix>/lib/<triplet>/slurm.
  for (int depth = 0; depth < 2; ++depth) {
    prefix = prefix.parent_path();
    Path beside = prefix / "bin/rdma-probe";
    if (prefix.is_absolute() && access(beside.c_str(), X_OK) == 0) return beside;
  }
  return INSTALLED_BINDIR "/rdma-probe";
}

}  // namespace rdma_probe::plugin
