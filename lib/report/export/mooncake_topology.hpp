#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"
#include "base/files.hpp"

// Mooncake's cluster-topology.json, with its names and units.
namespace rdma_probe::report {

inline constexpr std::size_t max_topology_bytes = std::size_t{128} << 20;

struct MooncakeEndpoint {
  std::string src_dev;
  std::string dst_dev;
  int src_numa = -1;
  int dst_numa = -1;
  std::optional<double> bandwidth;  // MiB/s
  std::optional<double> latency;    // microseconds, the mean round trip of a read
  RDMA_PROBE_FIELDS(src_dev, dst_dev, src_numa, dst_numa, bandwidth, latency)
};

struct MooncakeRecord {
  std::string src_host;  // the client's machine id
  std::string dst_host;
  std::vector<MooncakeEndpoint> endpoints;
  RDMA_PROBE_FIELDS(src_host, dst_host, endpoints)
};

// The file's document with every record's partition_matchings worked out anew, and all else as it was.
// Throws UsageError with the place of any damage.
std::string rematch_topology(const Path& path);
// A document of just these records, matched.
std::string topology_text(const std::vector<MooncakeRecord>& records);
// Adds the records to the file, or creates it, under a lock and atomically. `permit_replacing` is called for each
// record that the file already has, and throws to leave the file as it is.
void merge_into_topology(const Path& path, const std::vector<MooncakeRecord>& records,
                         const std::function<void(const MooncakeRecord&)>& permit_replacing);

}  // namespace rdma_probe::report
