#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/outcome.hpp"

// The job's own NCCL or RCCL: what it chooses on each node, and the collectives that it ran.
namespace rdma_probe {
inline namespace model {

// One of NCCL's variables that decides the job's path, as a node has it.
struct NcclSetting {
  std::string name;
  std::string value;
  std::string source;  // "the environment", or a file
  RDMA_PROBE_FIELDS(name, value, source)
};

// A connection to another node's bootstrap address.
struct BootstrapCall {
  std::string node;
  std::optional<std::string> error;
  RDMA_PROBE_FIELDS(node, error)
};

// Where NCCL listens for its peers when it starts, which is over TCP on any fabric.
struct Bootstrap {
  std::optional<std::string> interface;  // absent where the settings leave none
  std::string address;
  std::uint16_t port = 0;              // of the agent's own listener there, or 0
  std::optional<NcclSetting> setting;  // that made the choice
  std::vector<BootstrapCall> calls;
  RDMA_PROBE_FIELDS(interface, address, port, setting, calls)
};

// A GPU's rank. All but the address is unknown until it has sent to another node.
struct NcclGpu {
  std::string pci;
  std::vector<std::string> nics;
  std::optional<bool> gpudirect;
  RDMA_PROBE_FIELDS(pci, nics, gpudirect)
};

// What the library did on a node, in the mode nccl.
struct NcclUse {
  std::optional<std::string> library;
  std::optional<std::string> version;
  std::optional<std::string> network;   // "IB", "Socket", "AWS Libfabric"
  std::optional<std::string> provider;  // libfabric's
  std::optional<bool> gpudirect;        // on every GPU that sent
  std::vector<std::string> nics;        // that it found, as NAME:PORT; a plugin may list none
  std::vector<NcclGpu> gpus;            // by the step's numbers
  std::vector<std::string> remarks;     // lines of its log on what it looked for and did not find
  std::optional<std::string> error;     // why the node's ranks could not take part, or go on
  RDMA_PROBE_FIELDS(library, version, network, provider, gpudirect, nics, gpus, remarks, error)

  bool uses_sockets() const { return network == "Socket" || provider == "tcp" || provider == "sockets"; }
};

enum class CollectiveScope : std::uint8_t {
  node,  // all the GPUs of one node
  rail,  // the same GPU of several nodes
  job,   // all the GPUs of several nodes
};
RDMA_PROBE_ENUM_NAMES(CollectiveScope, "node", "rail", "job")

enum class Operation : std::uint8_t { all_reduce, all_to_all };
RDMA_PROBE_ENUM_NAMES(Operation, "all-reduce", "all-to-all")

// As nccl-tests defines it, in 10^9 bytes a second. `size_bytes` is a rank's whole array.
constexpr double bus_gbytes_per_s(Operation operation, std::uint32_t ranks, double size_bytes, double time_us) {
  return size_bytes / time_us / 1e3 * (operation == Operation::all_reduce ? 2 : 1) * (ranks - 1) / ranks;
}

// One operation on one communicator, and its result.
struct Collective {
  Operation operation = Operation::all_reduce;
  CollectiveScope scope = CollectiveScope::job;
  std::optional<std::uint32_t> gpu;  // of a rail
  std::vector<std::string> nodes;
  bool split = false;  // it has only a few of the nodes, to find the one that held them all back
  std::uint32_t round = 0;
  std::uint32_t ranks = 0;
  std::optional<std::uint64_t> size_bytes;
  std::optional<std::uint32_t> iterations;
  std::optional<double> time_us;  // of one iteration, averaged over the ranks
  std::optional<double> bus_gbytes_per_s;
  std::optional<std::uint32_t> nics_per_node;  // the fewest that a node sent on
  double at_s = 0;
  std::optional<FailureKind> error_kind;
  std::optional<std::string> error;
  RDMA_PROBE_FIELDS(operation, scope, gpu, nodes, split, round, ranks, size_bytes, iterations, time_us,
                    bus_gbytes_per_s, nics_per_node, at_s, error_kind, error)
};

// Ranks that are to meet, and what they are to run.
struct Communicator {
  CollectiveScope scope = CollectiveScope::job;
  std::optional<std::uint32_t> gpu;
  std::vector<std::uint32_t> nodes;
  bool split = false;
  std::vector<Operation> operations{Operation::all_reduce};
};

}  // namespace model
}  // namespace rdma_probe
