#pragma once

#include <span>
#include <string>
#include <vector>

#include "transport/link_spec.hpp"

namespace rdma_probe::transport {

// Finds the routers on flows' paths as traceroute does, but with the flows' own ports. It needs no privilege.
class Tracer {
 public:
  // What a switch chooses a path by, beside the addresses.
  struct Flow {
    int type = SOCK_DGRAM;
    std::uint16_t own_port = 0;
    std::uint16_t peer_port = 0;
    std::uint16_t flow_label = 0;
  };
  static Flow tcp_flow(std::uint16_t own_port, std::uint16_t peer_port) { return {SOCK_STREAM, own_port, peer_port}; }
  static Flow roce_flow(std::uint16_t flow_label);

  Tracer(const LinkSpec& spec, std::string peer_ip) : spec_(spec), peer_ip_(std::move(peer_ip)) {}

  // For each flow an address for each router, or an empty text where none answered. Routers that ration their answers
  // give them to the first flows.
  std::vector<std::vector<std::string>> trace(std::span<const Flow> flows) const;
  // Absent where nothing answers.
  std::optional<bool> is_on_the_same_leaf() const;

 private:
  struct Answer {
    std::string router;  // empty after silence, and where the packet arrived
    bool arrived = false;
  };

  Descriptor send_probe(const Flow& flow, int hop_limit) const;
  std::vector<Answer> ask(std::span<const Flow> flows, int hop_limit) const;
  std::vector<std::string> any_path() const;

  const LinkSpec& spec_;
  std::string peer_ip_;
};

// A RoCE v2 GID is an IPv6 address, or an IPv4 one mapped into that form.
std::string ip_of_gid(const std::string& gid);

}  // namespace rdma_probe::transport
