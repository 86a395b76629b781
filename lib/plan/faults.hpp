#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "plan/fabric.hpp"

namespace rdma_probe::plan {

enum class Standing : std::uint8_t {
  confirmed,
  unconfirmed,  // a warning, unless a faulty switch explains it
  doubt,        // a warning
};

// Something wrong with one NIC or one link, before such things are folded into nodes and switches.
struct Fault {
  PortId port = 0;
  std::optional<PortId> peer;  // for a link
  Standing standing = Standing::confirmed;
  std::string code;
  std::string reason;
  std::optional<std::string> direction;
  std::vector<std::uint32_t> trials;  // whose counters may corroborate it

  Link link() const { return {peer.value_or(port), port}; }
};

// The faults so far. What has been condemned is neither measured nor judged again.
class Faults {
 public:
  explicit Faults(std::size_t port_count) : condemned_ports_(port_count) {}

  void add(Fault fault) {
    if (fault.peer == fault.port) fault.peer.reset();
    if (fault.standing == Standing::confirmed && fault.peer) condemned_links_.insert(fault.link().key());
    if (fault.standing == Standing::confirmed && !fault.peer) condemned_ports_[fault.port] = true;
    all_.push_back(std::move(fault));
  }

  bool condemned(PortId port) const { return condemned_ports_[port]; }
  bool condemned(const Link& link) const {
    return condemned(link.server) || condemned(link.client) || condemned_links_.contains(link.key());
  }
  const std::vector<Fault>& all() const { return all_; }

 private:
  std::vector<Fault> all_;
  std::vector<bool> condemned_ports_;
  std::unordered_set<std::uint64_t> condemned_links_;
};

}  // namespace rdma_probe::plan
