// Preloaded, to make a system call fail as it can on a strained machine. SYSTEM_FAULT chooses which:
//   stalled-disk      fsync waits for as long as the working folder has a file named "stalled"
//   no-buffers        every second send() on a local socket gives ENOBUFS
//   no-shared-memory  shared anonymous memory cannot be mapped
//   no-sockets        a task that waits at the gate cannot create a socket
//   stuck-server      a measuring thread never returns from listen()
//   unsafe-setenv     an agent aborts if it changes its environment beside another thread, which might be reading it

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace {

bool fault_is(std::string_view name) {
  const char* chosen = std::getenv("SYSTEM_FAULT");
  return chosen != nullptr && name == chosen;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

int fail_with(int code) {
  errno = code;
  return -1;
}

bool is_local_socket(int fd) {
  int domain = 0;
  socklen_t size = sizeof domain;
  return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX;
}

bool lacks_sockets() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  return fault_is("no-sockets") && std::string_view(name.data()) == "rdma-probe-gate";
}

void check_environment_change() {
  if (!fault_is("unsafe-setenv") || std::string_view(program_invocation_short_name) != "rdma-probe") return;
  if (std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) > 1) std::abort();
}

}  // namespace

int setenv(const char* name, const char* value, int replace) noexcept {
  check_environment_change();
  return real(setenv, "setenv")(name, value, replace);
}

int unsetenv(const char* name) noexcept {
  check_environment_change();
  return real(unsetenv, "unsetenv")(name);
}

int fsync(int fd) {
  while (fault_is("stalled-disk") && access("stalled", F_OK) == 0) usleep(20000);
  return real(fsync, "fsync")(fd);
}

ssize_t send(int fd, const void* bytes, size_t size, int flags) {
  static std::atomic<unsigned> calls = 0;
  if (fault_is("no-buffers") && is_local_socket(fd) && ++calls % 2 == 1) return fail_with(ENOBUFS);
  return real(send, "send")(fd, bytes, size, flags);
}

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if (flags != (MAP_SHARED | MAP_ANONYMOUS) || !fault_is("no-shared-memory"))
    return real(mmap, "mmap")(address, size, protection, flags, fd, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

int socket(int domain, int type, int protocol) noexcept {
  return lacks_sockets() ? fail_with(ENFILE) : real(socket, "socket")(domain, type, protocol);
}

int socketpair(int domain, int type, int protocol, int ends[2]) noexcept {
  return lacks_sockets() ? fail_with(ENFILE) : real(socketpair, "socketpair")(domain, type, protocol, ends);
}

int listen(int fd, int backlog) noexcept {
  while (fault_is("stuck-server") && gettid() != getpid()) pause();
  return real(listen, "listen")(fd, backlog);
}
