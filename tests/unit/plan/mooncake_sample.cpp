#include "mooncake_sample.hpp"

#include "base/json.hpp"
#include "support/scratch.hpp"

namespace rdma_probe::plan {

std::optional<MooncakeSample> read_mooncake_sample() {
  const auto path = sample_data("mooncake/cluster-topology.json");
  if (!path) return std::nullopt;
  const JsonDocument document = parse_json(read_text_file(*path, 1 << 20), "the sample");
  MooncakeSample sample;
  for (const Json& pair : document[0]["endpoints"].GetArray()) {
    sample.cells.push_back({pair["src_dev"].GetString(), pair["dst_dev"].GetString(), pair["src_numa"].GetInt(),
                            pair["dst_numa"].GetInt(), pair["latency"].GetDouble()});
    sample.bandwidth_gbps.push_back(pair["bandwidth"].GetDouble() * 8 * (1 << 20) / 1e9);
  }
  for (const auto& partition : document[0]["partition_matchings"].GetObject()) {
    for (const Json& pair : partition.value.GetArray())
      sample.matched_latency_us[partition.name.GetString()] += pair["latency"].GetDouble();
  }
  return sample;
}

}  // namespace rdma_probe::plan
