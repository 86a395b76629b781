#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/host_setting.hpp"
#include "model/nccl.hpp"
#include "model/nic.hpp"

namespace rdma_probe {
inline namespace model {

// What an RDMA device says it can do.
struct NicAbilities {
  bool write = true;
  bool read = true;
  bool atomic = true;
  std::optional<std::uint64_t> max_send_bytes;
  std::optional<std::uint64_t> max_rdma_bytes;
  RDMA_PROBE_FIELDS(write, read, atomic, max_send_bytes, max_rdma_bytes)
};

// Where the fabric map has a NIC's cable end.
struct SwitchPort {
  std::vector<std::string> switches;  // top first, the NIC's own leaf last
  std::optional<int> port;            // unless its name has several numbers
  std::optional<std::string> name;    // where the map gives more than a number
  RDMA_PROBE_FIELDS(switches, port, name)
};

// What a run has shown of a NIC, or of a node.
enum class NicStatus : std::uint8_t { good, unknown, bad };
RDMA_PROBE_ENUM_NAMES(NicStatus, "good", "unknown", "bad")

// The gravest way in which the findings and warnings name a NIC.
enum class Blame : std::uint8_t {
  none,
  doubt,  // a warning names it or its node
  link,   // it is an end of a faulty link
  node,   // its whole node is faulty
  nic,    // it is faulty itself
};

// What a run has made of a NIC.
struct NicSummary {
  bool listed = false;  // it was meant to be tested; reports show no other
  Blame blame = Blame::none;
  std::optional<NicStatus> status;
  std::optional<std::uint32_t> rail;
  std::optional<double> line_rate_gbps;  // the payload that the link and PCIe can carry
  std::optional<double> send_gbps;       // its best with any peer
  std::optional<double> receive_gbps;
  std::optional<double> latency_us;
  std::optional<double> peer_percent;         // the worse of its two directions, against its yardstick
  std::vector<std::uint32_t> used_addresses;  // indexes into the NIC's, in order of first use

  void note_use(std::uint32_t address) {
    if (std::count(used_addresses.begin(), used_addresses.end(), address) == 0) used_addresses.push_back(address);
  }
};

struct InventoryNic {
  Nic nic;
  std::optional<PciDistance> gpu_distance;  // to the node's nearest GPU, where it has any
  NicAbilities abilities;
  std::optional<std::string> unusable;  // why the agent cannot open it, and the remedy
  std::optional<bool> used_by_job;      // whether NCCL's list of NICs or interfaces has it; absent without a list
  bool answers_any_arp = false;         // its interface answers for the addresses of the node's other interfaces
  std::optional<SwitchPort> switch_port;
  std::optional<std::uint64_t> link_down_count;  // since boot, or since its counters were reset
  RDMA_PROBE_FIELDS(nic, gpu_distance, abilities, unusable, used_by_job, answers_any_arp, switch_port, link_down_count)

  NicSummary summary;
};

struct InventoryGpu {
  std::string pci;
  std::vector<std::string> nics;        // the names of its nearest RDMA devices
  std::optional<PciFunction> function;  // its links and the bridges above it
  RDMA_PROBE_FIELDS(pci, nics, function)
};

// Why a node takes no part.
struct Absence {
  std::string code;  // "no-agent", "no-plugin", "agent-lost", "agent-failed", "version-mismatch"
  std::string reason;
  RDMA_PROBE_FIELDS(code, reason)
};

// What one agent tells the coordinator about its node.
struct Inventory {
  std::string name;
  std::string machine_id;
  std::vector<std::string> switches;  // from SLURM_TOPOLOGY_ADDR, top first, without the node
  std::uint32_t cores = 1;            // that the step owns
  std::vector<InventoryNic> nics;     // every RDMA port, down ones too, then every plain interface but loopback
  std::optional<Absence> absence;
  std::vector<InventoryGpu> gpus;                    // in PCI order
  std::vector<NcclSetting> nccl_settings;            // those that no option overrides
  std::vector<InventoryGpu> amd_gpus;                // `gpus` has NVIDIA's, which the exports number
  bool proves_gpu_paths = false;                     // the step has GPUs, and the run is a default one
  std::optional<std::vector<HostSetting>> settings;  // they arrive during the run
  std::optional<std::string> departure;              // where the probe cannot take the job's path
  // These two are looked into where the node has GPUs, or a variable of NCCL's is set.
  Boxed<Bootstrap> bootstrap;
  Boxed<NcclSetting> rdma_turned_off_by;
  Boxed<NcclUse> nccl;
  std::optional<std::string> cluster;  // as Slurm tells the agent; it moves to the run's record
  RDMA_PROBE_FIELDS(name, machine_id, switches, cores, nics, absence, gpus, nccl_settings, amd_gpus, proves_gpu_paths,
                    settings, departure, bootstrap, rdma_turned_off_by, nccl, cluster)

  // Good if every NIC that a job would use was shown to be good, and it is clear of every fault. Bad if a job must
  // avoid it.
  std::optional<NicStatus> standing;
};

}  // namespace model
}  // namespace rdma_probe
