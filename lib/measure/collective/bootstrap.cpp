#include "collective/bootstrap.hpp"

#include <future>

#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/units.hpp"

namespace rdma_probe::collective {

Descriptor listen_for_calls(Bootstrap& bootstrap) try {
  bootstrap.port = 0;
  if (!bootstrap.interface) return {};
  Descriptor listener = listen_on(SocketAddress(bootstrap.address, 0, *bootstrap.interface), std::nullopt);
  bootstrap.port = local_port(listener);
  return listener;
} catch (const Error&) {
  return {};
}

std::vector<std::optional<std::string>> call_peers(const Bootstrap& own,
                                                   const std::vector<protocol::BootstrapPeer>& peers, Duration limit) {
  std::vector<std::future<int>> calls;
  calls.reserve(peers.size());
  for (const protocol::BootstrapPeer& peer : peers) {
    const SocketAddress address(peer.address, peer.port, own.interface.value_or(""));
    calls.push_back(std::async(std::launch::async, [address, limit] {
      return connect_socket(make_tcp_socket(address.family()), address, Deadline(limit));
    }));
  }
  std::vector<std::optional<std::string>> errors;
  for (std::future<int>& call : calls) {
    const int code = call.get();
    errors.emplace_back();
    if (code != 0) errors.back() = code == ETIMEDOUT ? "no answer in " + format_duration(limit) : errno_text(code);
  }
  return errors;
}

}  // namespace rdma_probe::collective
