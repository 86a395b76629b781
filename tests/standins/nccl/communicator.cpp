#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "standin.hpp"

namespace nccl_standin {
namespace {

using Peer = Communicator::Peer;
using Clock = std::chrono::steady_clock;

int listen_at(sockaddr_in& address, in_addr host) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  address = {AF_INET, 0, host};
  socklen_t size = sizeof address;
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), size) != 0 || listen(listener, 1024) != 0) std::abort();
  getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
  return listener;
}

// Like NCCL, it waits in silence for a host that does not answer.
int connect_and_send(const sockaddr_in& address, const void* bytes, std::size_t size) {
  const int connection = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      send(connection, bytes, size, MSG_NOSIGNAL) >= 0)
    return connection;
  close(connection);
  return -1;
}

int accept_and_receive(int listener, void* bytes, std::size_t size) {
  const int connection = accept(listener, nullptr, nullptr);
  recv(connection, bytes, size, MSG_WAITALL);
  return connection;
}

void serve_as_root(int listener) {
  std::vector<Peer> peers;
  for (std::size_t arrived = 0; arrived == 0 || arrived < peers.size(); ++arrived) {
    Peer peer;
    close(accept_and_receive(listener, &peer, sizeof peer));
    peers.resize(peer.rank_count);
    peers.at(peer.rank) = peer;
  }
  for (const Peer& peer : peers) close(connect_and_send(peer.bootstrap, peers.data(), peers.size() * sizeof(Peer)));
  close(listener);
}

}  // namespace

Result make_id(Id& id) {
  if (!bootstrap_interface()) return invalid_usage;
  std::thread(serve_as_root, listen_at(id.root, bootstrap_interface()->address)).detach();
  return success;
}

bool Communicator::fail(Result result, const std::string& warning) {
  log_line("WARN", warning);
  error = result;
  return false;
}

// Its value may say in which communicators a trait shows.
bool Communicator::has(const std::string& name) const {
  const auto value = trait(name);
  return value && (value != "across" || !is_local(0) || !is_local(peers_.back().rank));
}

Result Communicator::join(const Id& id, int rank, int rank_count, int version) {
  const std::optional<Network> network = bootstrap_interface() ? choose_network() : std::nullopt;
  if (!network) return invalid_usage;
  network_ = *network;
  rank_ = rank;
  Peer own{rank,
           rank_count,
           version,
           own_gpu(),
           own_gpu() % static_cast<int>(network_.devices.size()),
           network_.name == "Socket"};
  gethostname(own.host.data(), own.host.size() - 1);
  const int bootstrap = listen_at(own.bootstrap, bootstrap_interface()->address);
  listener_ = listen_at(own.data, network_.devices[own.device]);
  if (close(connect_and_send(id.root, &own, sizeof own)) != 0)
    return fail(system_error, "socketPollConnect failed"), error;
  peers_.resize(rank_count);
  close(accept_and_receive(bootstrap, peers_.data(), peers_.size() * sizeof(Peer)));
  close(bootstrap);
  while (has("hang-init")) pause();
  if (std::any_of(peers_.begin(), peers_.end(), [&](const Peer& peer) { return peer.version != version; }))
    fail(invalid_usage, "Mismatched NCCL version detected");
  return error;
}

Communicator::~Communicator() {
  while (!peers_.empty() && has("hang-abort")) pause();
  for (const auto& each : sockets_) close(each.second);
  close(listener_);
}

bool Communicator::connect_all(const std::vector<Transfer>& transfers) {
  for (const Transfer& transfer : transfers) {
    if (!transfer.sends || sockets_.contains({transfer.peer, true})) continue;
    const Peer& peer = peers_[transfer.peer];
    if (peer.uses_sockets != peers_[rank_].uses_sockets)
      return fail(remote_error, "socketFinalizeAccept: wrong type 3 != 4");
    const std::string route = is_local(peer.rank) ? "via P2P/CUMEM"
                                                  : "[send] via NET/" + network_.name + "/" +
                                                        std::to_string(peer.device % network_.devices.size()) +
                                                        (network_.gpudirect ? "/GDRDMA" : "");
    log_line("INFO", "Channel 00/0 : " + std::to_string(rank_) + "[" + std::to_string(own_gpu()) + "] -> " +
                         std::to_string(peer.rank) + "[" + std::to_string(peer.gpu) + "] " + route);
    if ((sockets_[{peer.rank, true}] = connect_and_send(peer.data, &rank_, sizeof rank_)) < 0)
      return fail(remote_error, "socketPollConnect: connect returned Connection refused");
  }
  for (const Transfer& transfer : transfers) {
    while (!transfer.sends && !sockets_.contains({transfer.peer, false})) {
      int sender = 0;
      const int connection = accept_and_receive(listener_, &sender, sizeof sender);
      sockets_[{sender, false}] = connection;
    }
  }
  return true;
}

// The lab shapes its cables, but not the way between two GPUs of a node, nor that from a GPU to its NIC.
double Communicator::least_time_s(const std::vector<Transfer>& transfers) const {
  const auto ranks_here =
      std::count_if(peers_.begin(), peers_.end(), [this](auto& peer) { return is_local(peer.rank); });
  const std::string net_mbit = trait("net-mbit").value_or(ranks_here > 1 ? trait("job-mbit").value_or("1e9") : "1e9");
  const std::array<double, 2> mbit{std::stod(net_mbit), std::stod(trait("nvlink-mbit").value_or("200"))};
  std::array<double, 2> time_s{};
  for (const Transfer& transfer : transfers) {
    const bool local = is_local(transfer.peer);
    if (transfer.sends) time_s.at(local) += 8e-6 * static_cast<double>(transfer.bytes.size()) / mbit.at(local);
  }
  return std::max(time_s[0], time_s[1]);
}

bool Communicator::move(std::vector<Transfer> transfers) {
  if (!connect_all(transfers)) return false;
  if (has("crash")) raise(SIGKILL);
  // The last byte waits for the rate, so that the receiver is held back too.
  const auto due = Clock::now() + std::chrono::duration<double>(least_time_s(transfers));
  for (bool holds_back = true; !transfers.empty();) {
    std::vector<pollfd> sockets;
    for (const Transfer& each : transfers) {
      const bool waits = each.sends && holds_back && each.bytes.size() == 1;
      sockets.push_back(
          {waits ? -1 : sockets_[{each.peer, each.sends}], static_cast<short>(each.sends ? POLLOUT : POLLIN), 0});
    }
    const auto left_ns = std::chrono::duration_cast<std::chrono::nanoseconds>(due - Clock::now()).count();
    const timespec left{left_ns / 1'000'000'000, left_ns % 1'000'000'000};
    if (holds_back && left_ns <= 0) {
      holds_back = false;
      continue;
    }
    ppoll(sockets.data(), sockets.size(), holds_back ? &left : nullptr, nullptr);
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      std::span<char>& bytes = transfers[i].bytes;
      if (sockets[i].revents == 0) continue;
      const ssize_t moved =
          transfers[i].sends ? send(sockets[i].fd, bytes.data(), bytes.size() - holds_back, MSG_DONTWAIT | MSG_NOSIGNAL)
                             : recv(sockets[i].fd, bytes.data(), bytes.size(), MSG_DONTWAIT);
      if (moved < 0 && errno == EAGAIN) continue;
      if (moved <= 0)
        return fail(remote_error, std::string("socketProgress: Connection closed by remote peer ") +
                                      peers_[transfers[i].peer].host.data());
      bytes = bytes.subspan(moved);
    }
    std::erase_if(transfers, [](const Transfer& each) { return each.bytes.empty(); });
  }
  return true;
}

bool Communicator::exchange(const std::vector<Transfer>& transfers) {
  if (!move(transfers)) return false;
  if (has("wrong-exchange")) transfers.back().bytes.back() ^= 1;
  return true;
}

bool Communicator::all_reduce(std::span<float> values) {
  const int count = static_cast<int>(peers_.size());
  const auto chunk = [&](int index) {
    const std::size_t place = (index + 2 * count) % count;
    return std::span(values.begin() + values.size() * place / count,
                     values.begin() + values.size() * (place + 1) / count);
  };
  const auto bytes_of = [](std::span<float> part) {
    return std::span(reinterpret_cast<char*>(part.data()), part.size_bytes());
  };
  for (int step = 0; step < 2 * (count - 1); ++step) {
    const std::span<float> own = chunk(rank_ - step - 1);
    std::vector<float> arrived(own.size());
    if (!move({{(rank_ + 1) % count, true, bytes_of(chunk(rank_ - step))},
               {(rank_ + count - 1) % count, false, bytes_of(arrived)}}))
      return false;
    for (std::size_t i = 0; i < own.size(); ++i) own[i] = arrived[i] + (step < count - 1 ? own[i] : 0);
    if (step == 0 && has("wrong-sum")) own.back() += 1;
  }
  return true;
}

}  // namespace nccl_standin
