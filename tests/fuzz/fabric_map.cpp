#include "cabling/fabric_map.hpp"

#include <cstdlib>

#include "base/text.hpp"
#include "cabling/audit.hpp"
#include "cabling/slurm_tree.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace rdma_probe;
  const cabling::Wiring wiring = cabling::parse_wiring(clean_text(std::string(input), "map"), "map");
  const cabling::FabricMap map(wiring);
  for (const cabling::HostLink& link : wiring.host_links) {
    const std::string names = link.node + link.device + link.switch_port_name + wiring.switches[link.leaf].name;
    if (printable(names) != names) std::abort();
    map.find_by_guid(link.guid);
    map.find_by_name(link.node, link.device, link.port);
  }
  cabling::audit_wiring(wiring);
  const cabling::SlurmTree tree = cabling::make_slurm_tree(wiring);
  format_topology_conf(tree);
  format_topology_yaml(tree);
}
