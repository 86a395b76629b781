#include <dlfcn.h>
#include <link.h>

#include <string_view>

#include "plugin.hpp"

namespace rdma_probe::plugin {

// Slurm loads every plugin of plugstack.conf before it calls the first.
bool is_only_spank_plugin() {
  std::vector<const char*> libraries;
  libraries.reserve(1024);
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
        auto& names = *static_cast<std::vector<const char*>*>(list);
        if (names.size() < names.capacity()) names.push_back(library->dlpi_name);
        return 0;
      },
      &libraries);
  int count = 0;
  for (const char* name : libraries) {
    void* handle = *name != '\0' ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (handle == nullptr) continue;
    const auto* type = static_cast<const char*>(dlsym(handle, "plugin_type"));
    if (type != nullptr && std::string_view(type) == "spank") ++count;
    dlclose(handle);
  }
  return count == 1;
}

}  // namespace rdma_probe::plugin
