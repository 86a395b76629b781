#pragma once

#include <optional>
#include <string>

namespace rdma_probe::host_settings {

// An interface's data centre bridging settings. What its driver does not tell is absent.
struct Dcb {
  std::optional<std::string> pfc;       // "on for priority 3", or "off"
  std::optional<std::string> dscp_map;  // ranges of DSCP with their priority, as in "0-23:0 24-31:3", or "empty"
};
Dcb read_dcb(const std::string& netdev);

}  // namespace rdma_probe::host_settings
