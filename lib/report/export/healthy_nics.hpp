#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/run_record.hpp"

namespace rdma_probe::report {

// The NICs that an engine should be told to use: they carried traffic, and no finding counts against them.
class HealthyNics {
 public:
  explicit HealthyNics(const RunRecord& report);

  bool contains(NicRef nic) const { return healthy_[nic] != 0; }
  // The node of that name, or without one all that have a healthy NIC. What is left out is added to `warnings`.
  // Throws UsageError for an unknown name, and Error if no node remains.
  std::vector<std::uint32_t> usable_nodes(const std::optional<std::string>& name,
                                          std::vector<std::string>& warnings) const;
  // Leaves one list that suits all these nodes. It has one type of link, since an engine may pair any two of its NICs,
  // and no NIC whose namesake is unhealthy on another node.
  // Throws Error if that leaves a node without any.
  void keep_common(const std::vector<std::uint32_t>& nodes, std::vector<std::string>& warnings);

 private:
  void keep_main_link_type(const std::vector<std::uint32_t>& nodes, std::vector<std::string>& warnings);

  const RunRecord& report_;
  PerNic<std::uint8_t> healthy_;
};

}  // namespace rdma_probe::report
