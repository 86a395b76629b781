#include "doctor/paths.hpp"

#include <glob.h>

namespace rdma_probe::doctor {

std::vector<Path> matching_paths(const Path& pattern) {
  glob_t matches{};
  std::vector<Path> paths;
  if (glob(pattern.c_str(), 0, nullptr, &matches) == 0)
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  return paths;
}

bool open_to_everyone(const Path& file, std::filesystem::perms wanted) {
  std::error_code error;
  for (Path path = canonical(file, error); !error && path.has_relative_path(); path = path.parent_path()) {
    if ((status(path, error).permissions() & wanted) != wanted) return false;
    wanted = std::filesystem::perms::others_exec;
  }
  return !error;
}

Path installation_prefix() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path().parent_path();
}

}  // namespace rdma_probe::doctor
