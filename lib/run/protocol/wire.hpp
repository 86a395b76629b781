#pragma once

// The records that frames carry.

#include <optional>
#include <string>

#include "base/codec.hpp"
#include "model/inventory.hpp"
#include "model/measurement.hpp"
#include "model/outcome.hpp"
#include "model/samples.hpp"
#include "protocol/frame.hpp"

namespace rdma_probe::protocol {

struct Hello {
  std::string step_nodes;  // the host list of the Slurm step, if there is one
  Inventory inventory;
  RDMA_PROBE_FIELDS(step_nodes, inventory)
};

// One end of a Measurement.
struct Task {
  Side side = Side::client;
  Test test = Test::write_bw;
  Transport transport = Transport::rc;
  Purpose purpose = Purpose::measure;
  std::uint32_t nic = 0;
  std::uint32_t address = 0;
  std::uint32_t qps = 1;
  std::uint64_t size_bytes = 0;
  bool shares_core = false;
  bool retest = false;
  bool shares_nic = false;
  bool client_listens = false;
  bool quick = false;
  bool counts_losses = false;
  bool duplex = false;  // both ends send
  bool held = false;    // it connects, and then waits to be released
  bool finds_leaf = false;
  double limit_gbps = 0;
  Sweep sweep;
  FlowLabels flows;
  std::optional<Window> window;  // in a soak
  RDMA_PROBE_FIELDS(side, test, transport, purpose, nic, address, qps, size_bytes, shares_core, retest, shares_nic,
                    client_listens, quick, counts_losses, duplex, held, finds_leaf, limit_gbps, sweep, flows, window)
};

}  // namespace rdma_probe::protocol
