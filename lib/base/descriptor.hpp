#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/deadline.hpp"

namespace rdma_probe {
inline namespace base {

// An owned file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset(int fd = -1) {
    if (fd_ >= 0) ::close(fd_);
    fd_ = fd;
  }

 private:
  int fd_ = -1;
};

// Two connected sockets, closed on exec.
std::pair<Descriptor, Descriptor> make_socket_pair(int type = SOCK_STREAM);
void set_nonblocking(int fd);
// Waits for poll() events, an error or a hang-up. False when the deadline passes first.
bool wait_for(int fd, short events, Deadline deadline);
// Writes everything or throws. A closed socket is an error, not a SIGPIPE.
void write_all(int fd, std::string_view bytes, Deadline deadline);

enum class ReadStatus { data, would_block, closed };
// Appends what one read() gives. An error counts as closed.
ReadStatus read_some(int fd, std::string& into);

}  // namespace base
}  // namespace rdma_probe
