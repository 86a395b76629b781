// Finds the job's NCCL or RCCL. Python's wheels keep it outside the loader's path, so the job's own interpreter is
// asked where its packages are.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "rank/steps.hpp"

namespace rdma_probe::rank {
namespace {

using PathText = std::array<char, PATH_MAX>;

struct Names {
  const char* file;
  std::array<const char*, 3> in_packages;
};
constexpr Names nccl_names{"libnccl.so.2", {"nvidia/nccl/lib/libnccl.so.2", "torch/lib/libnccl.so.2"}};
constexpr Names rccl_names{"librccl.so.1",
                           {"torch/lib/librccl.so", "torch/lib/librccl.so.1", "_rocm_sdk_libraries/lib/librccl.so.1"}};

// A file that is there and does not load is the job's all the same, so the search does not go on to another.
void* load_if_there(const char* folder, const char* file) {
  PathText path;
  if (folder == nullptr || file == nullptr || std::snprintf(path.data(), path.size(), "%s/%s", folder, file) < 0 ||
      access(path.data(), F_OK) != 0)
    return nullptr;
  void* library = dlopen(path.data(), RTLD_NOW);
  if (library == nullptr) give_up(Status::unprepared, "cannot load the job's library: %s", dlerror());
  return library;
}

void* load_from_prefix(const char* prefix, const Names& names) {
  std::array<char, 32> file;
  std::snprintf(file.data(), file.size(), "lib/%s", names.file);
  return prefix != nullptr && *prefix != '\0' ? load_if_there(prefix, file.data()) : nullptr;
}

// "python3.12", but not "python_job.sh".
bool names_python(const char* word) {
  const char* slash = std::strrchr(word, '/');
  const char* name = slash != nullptr ? slash + 1 : word;
  return std::strncmp(name, "python", 6) == 0 && name[6 + std::strspn(name + 6, "0123456789.")] == '\0';
}

int open_program(const char* word) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  if (std::strchr(word, '/') != nullptr) return access(word, X_OK) == 0 ? open(word, flags) : -1;
  for (const char* folder = std::getenv("PATH"); folder != nullptr && *folder != '\0';) {
    const auto length = static_cast<int>(std::strcspn(folder, ":"));
    PathText path;
    std::snprintf(path.data(), path.size(), "%.*s/%s", length, folder, word);
    if (access(path.data(), X_OK) == 0) return open(path.data(), flags);
    folder += length + (folder[length] == ':' ? 1 : 0);
  }
  return -1;
}

// The interpreter of a script such as torchrun. pip puts one with a long path on the second line, behind /bin/sh.
const char* python_of_script(const char* word, PathText& start) {
  const int file = open_program(word);
  const ssize_t size = file >= 0 ? read(file, start.data(), start.size() - 1) : 0;
  if (file >= 0) close(file);
  if (size < 2 || start[0] != '#' || start[1] != '!') return nullptr;
  start[size] = '\0';
  char* end = start.data() + std::strcspn(start.data(), "\n");
  if (std::strncmp(end, "\n'''exec'", 9) == 0) end += 1 + std::strcspn(end + 1, "\n");
  *end = '\0';
  char* rest = start.data() + 2;
  while (const char* each = strsep(&rest, " \t\r\n\"'")) {
    if (names_python(each)) return each;
  }
  return nullptr;
}

// Later words count too, for `numactl python` and `env NAME=VALUE torchrun`.
const char* python_of_command(char** command, PathText& room) {
  for (; *command != nullptr; ++command) {
    if (names_python(*command)) return *command;
    if (const char* python = python_of_script(*command, room)) return python;
  }
  return nullptr;
}

// It prints its prefix, and then the folders of its packages.
std::FILE* ask_python(const char* python, pid_t& child) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return nullptr;
  child = fork();
  if (child == 0) {
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execlp(python, python, "-c", R"(import sys; print("\n".join([sys.prefix] + sys.path)))", nullptr);
    _exit(127);
  }
  close(ends[1]);
  return fdopen(ends[0], "r");
}

void* load_for_python(const char* python, const Names& names) {
  pid_t child = -1;
  std::FILE* answer = ask_python(python, child);
  if (answer == nullptr) return nullptr;
  const auto read_line = [answer](PathText& line) {
    if (std::fgets(line.data(), static_cast<int>(line.size()), answer) == nullptr) return false;
    line[std::strcspn(line.data(), "\n")] = '\0';
    return true;
  };
  PathText prefix{};
  read_line(prefix);
  void* library = nullptr;
  for (PathText folder; read_line(folder);) {
    for (const char* file : names.in_packages) {
      if (library == nullptr && folder[0] != '\0') library = load_if_there(folder.data(), file);
    }
  }
  std::fclose(answer);
  if (child > 0) waitpid(child, nullptr, 0);
  return library != nullptr ? library : load_from_prefix(prefix.data(), names);
}

}  // namespace

void* load_library(const char* named, bool for_amd, char** command) {
  if (*named != '\0') {
    void* library = dlopen(named, RTLD_NOW);
    if (library == nullptr) give_up(Status::unprepared, "cannot load the library: %s; see --nccl-library", dlerror());
    return library;
  }
  const Names& names = for_amd ? rccl_names : nccl_names;
  // One in LD_PRELOAD takes the place of any other.
  void* library = dlopen(names.file, RTLD_NOW | RTLD_NOLOAD);
  PathText room;
  const char* python = python_of_command(command, room);
  // A shell script would find the interpreter of the environment that is active.
  if (python == nullptr && (std::getenv("VIRTUAL_ENV") != nullptr || std::getenv("CONDA_PREFIX") != nullptr))
    python = "python3";
  if (library == nullptr && python != nullptr) library = load_for_python(python, names);
  if (library == nullptr) library = load_from_prefix(std::getenv("CONDA_PREFIX"), names);
  if (library == nullptr) library = dlopen(names.file, RTLD_NOW);
  if (library == nullptr && for_amd) library = load_from_prefix(std::getenv("ROCM_PATH"), names);
  if (library == nullptr && for_amd) library = load_from_prefix("/opt/rocm", names);
  if (library == nullptr && python == nullptr) library = load_for_python("python3", names);
  return library;
}

}  // namespace rdma_probe::rank
