#pragma once

#include <string>
#include <vector>

#include "transport/link_spec.hpp"

namespace rdma_probe::transport {

// Finds the routers on a flow's path as traceroute does, but with the flow's own ports. It needs no privilege.
class Tracer {
 public:
  Tracer(const LinkSpec& spec, std::string peer_ip);

  // An address for each router between the two NICs, or an empty text where none answered.
  std::vector<std::string> trace_tcp(std::uint16_t own_port, std::uint16_t peer_port) const;
  std::vector<std::string> trace_roce(std::uint16_t flow_label) const;

 private:
  struct Answer {
    std::string router;  // empty after silence, and where the packet arrived
    bool arrived = false;
  };

  Answer ask(int type, std::uint16_t own_port, std::uint16_t peer_port, int hop_limit) const;
  std::vector<std::string> trace(int type, std::uint16_t own_port, std::uint16_t peer_port) const;

  const LinkSpec& spec_;
  std::string peer_ip_;
  int router_count_ = 0;
};

}  // namespace rdma_probe::transport
