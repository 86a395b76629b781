#pragma once

#include <string>
#include <vector>

#include "plan/fabric.hpp"
#include "plan/remarks.hpp"

namespace rdma_probe::plan {

// Sorts the live ports into groups that should perform alike: by link type, model and line rate, and also by rail
// where the rate says nothing. The odd NIC that trained lower than its counterparts stays in their group.
void group_like_ports(Fabric& fabric);

// What is usual among the NICs of one model on one rail, to tell what is odd about one of them.
class Norms {
 public:
  explicit Norms(const Fabric& fabric);

  struct Oddity {
    std::string code;  // empty for one that is no reason for doubt by itself
    std::string text;
  };
  std::vector<Oddity> oddities(PortId port) const;

 private:
  // For each property, a NIC that has the value of at least half, if there is such a value.
  struct Usual {
    const Nic* rate = nullptr;
    const Nic* mtu = nullptr;
    const Nic* firmware = nullptr;
    const Nic* pcie = nullptr;
  };

  const Fabric& fabric_;
  std::vector<Usual> usual_;
  std::vector<std::uint32_t> usual_of_;  // per port
};

}  // namespace rdma_probe::plan
