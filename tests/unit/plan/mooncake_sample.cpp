#include "mooncake_sample.hpp"

#include "base/json.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::plan {

std::optional<MooncakeSample> read_mooncake_sample() {
  const auto path = sample_data("mooncake/cluster-topology.json");
  if (!path) return std::nullopt;
  const Json record = read_json_file(*path, 1 << 20).at(0);
  MooncakeSample sample;
  for (const Json& pair : record.at("endpoints")) {
    sample.cells.push_back({pair.at("src_dev").get<std::string>(), pair.at("dst_dev").get<std::string>(),
                            pair.at("src_numa").get<int>(), pair.at("dst_numa").get<int>(),
                            pair.at("latency").get<double>()});
    sample.bandwidth_gbps.push_back(pair.at("bandwidth").get<double>() * 8 * (1 << 20) / 1e9);
  }
  for (const auto& partition : record.at("partition_matchings").items()) {
    for (const Json& pair : partition.value()) {
      sample.matched_latency_us[partition.key()] += pair.at("latency").get<double>();
    }
  }
  return sample;
}

}  // namespace rdma_probe::plan
