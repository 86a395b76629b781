#pragma once

#include <sys/epoll.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "protocol/wire.hpp"

namespace rdma_probe::coordinator {

// The coordinator's sockets: accepts, checks the token, splits frames, and writes each socket once per turn.
// Whatever misbehaves is dropped alone.
class SocketServer {
 public:
  using ConnectionId = int;  // a number may be used again after `closed`

  struct Handlers {
    // `named` is the node given to adopt(), if any.
    std::function<void(ConnectionId, const protocol::Greeting&, const std::string& named)> greeted;
    // It may throw DecodeError, which closes the connection.
    std::function<void(ConnectionId, const protocol::Frame&)> received;
    std::function<void(ConnectionId, std::string_view why)> closed;
  };

  SocketServer(std::string token, Handlers handlers);
  SocketServer(const SocketServer&) = delete;
  SocketServer& operator=(const SocketServer&) = delete;
  ~SocketServer();

  const Descriptor& listen(Descriptor listener);
  // A stream that we opened ourselves to a node's agent. It needs no token, and a login banner may come first.
  void adopt(Descriptor stream, std::string node);
  // Calls `ready` whenever the descriptor, which stays the caller's, can be read, until that returns false.
  void watch(int fd, std::function<bool()> ready);

  void send(ConnectionId connection, protocol::FrameType type, std::uint32_t task = 0, std::string_view payload = {});
  // Without calling `closed`.
  void hang_up(ConnectionId connection);
  // Writes what is queued, then handles what arrives until the deadline or the first events.
  void turn(Deadline deadline);
  void flush();

 private:
  struct Socket {
    Descriptor descriptor;
    std::string named;
    std::string inbox;
    std::string outbox;
    Clock::time_point opened_at = Clock::now();
    bool greeted = false;
    bool queued = false;
    bool awaits_room = false;
  };

  void add(Descriptor descriptor, std::string named);
  void control(int operation, int fd, std::uint32_t events) const;
  Socket* find(ConnectionId connection) const;
  void accept_all();
  void read(ConnectionId connection);
  bool admit(ConnectionId connection, Socket& socket, std::string_view& bytes);
  void write(ConnectionId connection, Socket& socket);
  void drop(ConnectionId connection, std::string_view why);
  void drop_strangers(Duration older_than);

  std::string token_;
  Handlers handlers_;
  Descriptor epoll_;
  Descriptor listener_;
  std::vector<std::unique_ptr<Socket>> sockets_;  // by descriptor number
  std::vector<std::unique_ptr<Socket>> ended_;    // kept to the end of the turn, so that no number is reused within it
  std::vector<ConnectionId> queued_;
  std::vector<epoll_event> events_;
  std::map<int, std::function<bool()>> watched_;
  Deadline next_sweep_{Duration::zero()};
};

}  // namespace rdma_probe::coordinator
