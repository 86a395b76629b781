#include "coordinator/socket_server.hpp"

#include "base/socket.hpp"

namespace rdma_probe::coordinator {
namespace {

constexpr Duration greeting_limit = 30s;
constexpr std::size_t max_outbox_bytes = 16 * protocol::max_payload_bytes;

// Takes as long whatever the first difference.
bool same_token(std::string_view given, std::string_view expected) {
  unsigned difference = given.size() ^ expected.size();
  for (std::size_t i = 0; i < std::min(given.size(), expected.size()); ++i) difference |= given[i] ^ expected[i];
  return difference == 0;
}

}  // namespace

SocketServer::SocketServer(std::string token, Handlers handlers)
    : token_(std::move(token)), handlers_(std::move(handlers)), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_errno("cannot create an epoll set");
}

// srun may hold a copy of the listener, which closing ours would leave open.
SocketServer::~SocketServer() { shutdown(listener_.get(), SHUT_RDWR); }

void SocketServer::control(int operation, int fd, std::uint32_t events) const {
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), operation, fd, &event) != 0) throw_errno("cannot watch a descriptor");
}

const Descriptor& SocketServer::listen(Descriptor listener) {
  listener_ = std::move(listener);
  // By edge, so that running out of descriptors does not spin; each sweep tries again.
  control(EPOLL_CTL_ADD, listener_.get(), EPOLLIN | EPOLLET);
  return listener_;
}

void SocketServer::adopt(Descriptor stream, std::string node) {
  set_nonblocking(stream.get());
  add(std::move(stream), std::move(node));
}

void SocketServer::watch(int fd, std::function<bool()> ready) {
  control(EPOLL_CTL_ADD, fd, EPOLLIN);
  watched_[fd] = std::move(ready);
}

void SocketServer::add(Descriptor descriptor, std::string named) {
  const auto index = static_cast<std::size_t>(descriptor.get());
  control(EPOLL_CTL_ADD, descriptor.get(), EPOLLIN);
  if (sockets_.size() <= index) sockets_.resize(2 * index + 1);
  sockets_[index] = std::make_unique<Socket>(Socket{std::move(descriptor), std::move(named)});
}

SocketServer::Socket* SocketServer::find(ConnectionId connection) const {
  return connection >= 0 && static_cast<std::size_t>(connection) < sockets_.size() ? sockets_[connection].get()
                                                                                   : nullptr;
}

void SocketServer::send(ConnectionId connection, protocol::FrameType type, std::uint32_t task,
                        std::string_view payload) {
  Socket* socket = find(connection);
  if (socket == nullptr) return;
  protocol::append_frame(socket->outbox, type, task, payload);
  if (!std::exchange(socket->queued, true)) queued_.push_back(connection);
}

void SocketServer::hang_up(ConnectionId connection) {
  if (find(connection) == nullptr) return;
  control(EPOLL_CTL_DEL, connection, 0);
  ended_.push_back(std::move(sockets_[connection]));
}

void SocketServer::drop(ConnectionId connection, std::string_view why) {
  const Socket* socket = find(connection);
  if (socket == nullptr) return;
  hang_up(connection);
  if (socket->greeted) handlers_.closed(connection, why);
}

void SocketServer::drop_strangers(Duration older_than) {
  for (std::size_t connection = 0; connection < sockets_.size(); ++connection) {
    const Socket* socket = sockets_[connection].get();
    const bool stranger = socket != nullptr && !socket->greeted && socket->named.empty();
    if (stranger && Clock::now() - socket->opened_at > older_than) hang_up(static_cast<ConnectionId>(connection));
  }
}

void SocketServer::accept_all() {
  while (Descriptor accepted = accept_connection(listener_)) add(std::move(accepted), "");
  if (errno == EMFILE || errno == ENFILE) drop_strangers(1s);
}

bool SocketServer::admit(ConnectionId connection, Socket& socket, std::string_view& bytes) {
  while (const auto text = protocol::take_line(bytes)) {
    const auto greeting = protocol::parse_greeting(*text);
    if (!greeting && !socket.named.empty()) continue;
    if (!greeting || (socket.named.empty() && !same_token(greeting->token, token_))) throw DecodeError();
    socket.greeted = true;
    socket.outbox = protocol::greeting_line("-", protocol::Role::agent, "coordinator");
    handlers_.greeted(connection, *greeting, socket.named);
    write(connection, socket);
    return true;
  }
  return false;
}

void SocketServer::read(ConnectionId connection) {
  Socket* socket = find(connection);
  if (socket == nullptr) return;
  if (read_some(connection, socket->inbox) == ReadStatus::closed) return drop(connection, "closed its connection");
  std::string_view bytes = socket->inbox;
  try {
    if (socket->greeted || admit(connection, *socket, bytes)) {
      while (find(connection) != nullptr) {
        const auto frame = protocol::take_frame(bytes);
        if (!frame) break;
        handlers_.received(connection, *frame);
      }
    }
  } catch (const DecodeError&) {
    drop(connection, "sent a malformed message");
  }
  socket->inbox.erase(0, socket->inbox.size() - bytes.size());
  if (socket->inbox.empty()) socket->inbox.shrink_to_fit();
}

// A failed write is left for the next read to find, which still delivers what the peer sent before it went.
void SocketServer::write(ConnectionId connection, Socket& socket) {
  const ssize_t sent = ::send(connection, socket.outbox.data(), socket.outbox.size(), MSG_NOSIGNAL);
  if (sent >= 0) socket.outbox.erase(0, sent);
  if (sent < 0 && !is_passing_send_error(errno)) socket.outbox.clear();
  if (socket.outbox.empty()) socket.outbox.shrink_to_fit();
  if (find(connection) == nullptr) return;
  if (socket.outbox.size() > max_outbox_bytes) return drop(connection, "stopped reading");
  if (socket.awaits_room == !socket.outbox.empty()) return;
  socket.awaits_room = !socket.awaits_room;
  control(EPOLL_CTL_MOD, connection, socket.awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void SocketServer::flush() {
  for (const ConnectionId connection : std::exchange(queued_, {})) {
    Socket* socket = find(connection);
    if (socket != nullptr && std::exchange(socket->queued, false)) write(connection, *socket);
  }
}

void SocketServer::turn(Deadline deadline) {
  flush();
  ended_.clear();
  // Everything that is ready, so that each socket's frames leave in as few writes as can be.
  events_.resize(sockets_.size() + watched_.size() + 1);
  const int count = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), deadline.remaining_ms());
  for (int i = 0; i < count; ++i) {
    const int fd = events_[i].data.fd;
    if (fd == listener_.get()) {
      accept_all();
    } else if (const auto watcher = watched_.find(fd); watcher != watched_.end()) {
      if (!watcher->second()) control(EPOLL_CTL_DEL, fd, 0);
    } else {
      if (Socket* socket = find(fd); socket != nullptr && (events_[i].events & EPOLLOUT) != 0) write(fd, *socket);
      if ((events_[i].events & ~EPOLLOUT) != 0) read(fd);
    }
  }
  if (!next_sweep_.expired() || !listener_) return;
  next_sweep_ = Deadline(1s);
  drop_strangers(greeting_limit);
  accept_all();
}

}  // namespace rdma_probe::coordinator
