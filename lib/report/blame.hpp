#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

// What the findings and warnings say about one NIC, in rising order of gravity.
enum class Blame : std::uint8_t {
  none,
  doubt,  // a warning names it or its node
  link,   // it is an end of a faulty link
  node,   // its whole node is faulty
  nic,    // it is faulty itself
};

// Those of the report's nodes that a finding's host list has.
std::vector<std::string_view> nodes_named(const Report& report, std::string_view hostlist);
PerNic<Blame> blame_nics(const Report& report);
// A host list for --exclude that keeps a job clear of the faults: the nodes of faulty NICs, faulty nodes, those under a
// faulty switch or behind a faulty path, and one end of a faulty link, or both where either may be at fault. Empty
// where none would do.
std::string exclude_list(const Report& report);
// "--exclude=gpu[03,17]", as Slurm writes it: quoted only for more than brackets. Empty if there are none.
std::string exclude_option(const Report& report);

}  // namespace rdma_probe::report
