#pragma once

#include <unordered_map>

#include "report/report.hpp"

namespace rdma_probe::report {

// Finds the NICs that the timeline names.
class NamedNics {
 public:
  explicit NamedNics(const Report& report) : report_(report) {
    for (std::uint32_t node = 0; node < report.nodes.size(); ++node) nodes_[report.nodes[node].name] = node;
  }

  // Of anything that has a node, a device and a port.
  template <class Named>
  std::optional<NicRef> find(const Named& named) const {
    const auto node = nodes_.find(named.node);
    for (std::uint32_t nic = 0; node != nodes_.end() && nic < report_.nodes[node->second].devices.size(); ++nic) {
      const ReportDevice& device = report_.device({node->second, nic});
      if (device.name == named.device && device.port == named.port) return NicRef{node->second, nic};
    }
    return std::nullopt;
  }

 private:
  const Report& report_;
  std::unordered_map<std::string_view, std::uint32_t> nodes_;
};

}  // namespace rdma_probe::report
