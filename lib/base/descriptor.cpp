#include "base/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/error.hpp"
#include "base/socket.hpp"

namespace rdma_probe {
inline namespace base {

std::pair<Descriptor, Descriptor> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot create a socket pair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void set_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

bool wait_for(int fd, short events, Deadline deadline) {
  pollfd watched{fd, events, 0};
  for (;;) {
    const int ready = poll(&watched, 1, deadline.remaining_ms());
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw_errno("cannot wait for a descriptor");
  }
}

void write_all(int fd, std::string_view bytes, Deadline deadline) {
  // A socket can have room while the kernel has no memory, so poll() alone would never give up.
  constexpr int max_late_tries = 8;
  for (int late_tries = 0; !bytes.empty();) {
    ssize_t written = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (written < 0 && errno == ENOTSOCK) written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (!is_passing_send_error(errno)) {
      throw_errno("write failed");
    } else if (!wait_for(fd, POLLOUT, deadline) || (deadline.expired() && ++late_tries > max_late_tries)) {
      throw Error("the reader took nothing before the deadline");
    }
  }
}

ReadStatus read_some(int fd, std::string& into) {
  std::array<char, 65536> chunk;
  const ssize_t count = read(fd, chunk.data(), chunk.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return ReadStatus::would_block;
  if (count <= 0) return ReadStatus::closed;
  into.append(chunk.data(), count);
  return ReadStatus::data;
}

}  // namespace base
}  // namespace rdma_probe
