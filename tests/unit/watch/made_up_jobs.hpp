#pragma once

#include <fmt/format.h>

#include <map>

#include "base/text.hpp"
#include "watch/ranking.hpp"

namespace rdma_probe::watch {

inline constexpr std::uint64_t usual_packets = 1'000'000;

inline JobSample rdma_job(int node_count, int rail_count) {
  JobSample job{.job = "1", .interval_s = 3};
  for (int node = 0; node < node_count; ++node) {
    job.nodes.push_back({fmt::format("gpu{}", node)});
    for (int rail = 0; rail < rail_count; ++rail) {
      const double gbps = 300 + (node * 7 + rail) % 30;
      job.nodes.back().nics.push_back({.device = fmt::format("mlx5_{}", rail),
                                       .kind = NicKind::roce,
                                       .span_s = 3,
                                       .send_gbps = gbps,
                                       .receive_gbps = gbps,
                                       .packets = usual_packets,
                                       .errors = EventCount{},
                                       .retries = EventCount{},
                                       .pause_frames = EventCount{}});
    }
  }
  return job;
}

inline JobSample tcp_job(int node_count) {
  JobSample job = rdma_job(node_count, 1);
  for (NodeSample& node : job.nodes) {
    NicSample& nic = node.nics[0];
    nic.kind = NicKind::ethernet;
    nic.retries.reset();
    nic.addresses = {node.node, "172.17.0.1"};
    nic.flows.emplace();
  }
  return job;
}

inline void add_flow(JobSample& job, int from, int to, std::uint64_t lost, std::uint64_t packets = usual_packets) {
  job.nodes.at(from).nics[0].flows->push_back({job.nodes.at(to).node, packets, lost});
}

// "gpu3 lossy, gpu4 slow": all that stand out, in their order.
inline std::string standing_out(const JobSample& job) {
  std::vector<std::string> names;
  for (const RankedNic& nic : rank_nics(job, {}).nics) {
    if (nic.status < NicStatus::ok) names.push_back(fmt::format("{} {}", nic.node, name_of(nic.status)));
  }
  return join(names, ", ");
}

inline JobSample quiet_job(int node_count) {
  JobSample job = tcp_job(node_count);
  for (NodeSample& node : job.nodes) node.nics[0].send_gbps = node.nics[0].receive_gbps = 0;
  return job;
}

// Four rounds over a job of one rail. Each NIC can send and receive 400 Gb/s, but for those listed.
inline BurstGroup& add_bursts(JobSample& job, std::map<std::size_t, std::array<double, 2>> most_gbps) {
  const std::size_t count = job.nodes.size();
  BurstGroup& group = job.burst_groups.emplace_back();
  for (std::size_t nic = 0; nic < count; ++nic) {
    group.nics.push_back(nic);
    most_gbps.try_emplace(nic, std::array{400.0, 400.0});
  }
  std::uint32_t round = 0;
  for (const std::size_t shift : {std::size_t{1}, std::size_t{2}, count - 1, count - 2}) {
    for (std::size_t from = 0; from < count; ++from) {
      const std::size_t to = (from + (count == 2 ? 1 : shift)) % count;
      const double gbps = std::min(most_gbps[from][0], most_gbps[to][1]);
      group.bursts.push_back({from, to, round, gbps / 2, {gbps, gbps}});
    }
    ++round;
  }
  return group;
}

}  // namespace rdma_probe::watch
