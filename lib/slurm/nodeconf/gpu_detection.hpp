#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "nodeconf/gres_conf.hpp"

namespace rdma_probe::nodeconf {

// "nvml", "off" and so on, for a value of AutoDetect; absent for one that this Slurm does not know.
std::optional<std::string> detection_method(const std::string& value, SlurmVersion version);
// What autodetection leaves of the configured GPUs, one record each. All that are left have a file.
GresRecords detected_gpus(const node::NodeModel& model, const std::string& method, const GresRecords& configured,
                          ConfigCheck& check);
// One record for each of its devices. Of a record without files, at most `limit`.
GresRecords one_record_each(const GresRecords& records, std::uint64_t limit);

}  // namespace rdma_probe::nodeconf
