#include "nodeconf/gres_topology.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::nodeconf {
namespace {

struct CoreProblem {
  SlurmVersion refused_since;
  std::string text;
};

std::optional<CoreProblem> core_problem(const std::vector<int>& cores, const SocketLayout& layout) {
  if (cores.empty()) return CoreProblem{{24, 11}, "is not a list of core numbers"};
  std::set<std::uint64_t> sockets;
  for (const int core : cores) sockets.insert(core / layout.cores_per_socket);
  if (*sockets.rbegin() >= layout.sockets) {
    return CoreProblem{
        {24, 11}, fmt::format("goes past the node's {} cores; it takes core indexes, not CPU numbers", layout.cores())};
  }
  if (cores.size() != sockets.size() * layout.cores_per_socket) {
    return CoreProblem{
        {24, 11},
        fmt::format("is not whole sockets of {} cores, which Slurm requires from 24.11", layout.cores_per_socket)};
  }
  if (sockets.size() == 1 || sockets.size() == layout.sockets) return std::nullopt;
  return CoreProblem{{25, 11}, "is neither one socket nor all, which Slurm requires from 25.11"};
}

void check_record_cores(const GresRecord& record, const SocketLayout& layout, SlurmVersion version,
                        ConfigCheck& check) {
  if (!record.cores) return;
  const auto problem = core_problem(listed_cores(record.cores->value), layout);
  if (!problem) return;
  (version >= problem->refused_since ? check.faults : check.notes)
      .push_back(fmt::format("{}: {}{}={} {}{}", record.place, record.detected ? "the autodetected " : "",
                             record.cores->key, record.cores->value, problem->text,
                             record.detected ? "; use AutoDetect=off and what 'slurm-nodeconf gres.conf' prints" : ""));
}

}  // namespace

std::vector<int> listed_cores(std::string text) {
  std::erase_if(text, [](char c) { return c == '[' || c == ']'; });
  const auto listed = node::parse_cpu_list(text);
  const std::set<int> cores(listed.begin(), listed.end());
  return {cores.begin(), cores.end()};
}

std::string core_list_text(const std::vector<int>& cores) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(cores[first]) : fmt::format("{}-{}", cores[first], cores[last]));
  }
  return join(ranges, ",");
}

bool has_topology(const GresRecords& reported) {
  const auto any = [&](auto test) { return std::any_of(reported.begin(), reported.end(), test); };
  return any([](const GresRecord& record) { return !record.files.empty(); }) &&
         any([](const GresRecord& record) { return record.cores || record.type; });
}

void check_cores_and_links(const GresRecords& reported, const SocketLayout& layout, SlurmVersion version,
                           ConfigCheck& check) {
  const std::uint64_t devices = count_of(reported);
  for (const GresRecord& record : reported) {
    check_record_cores(record, layout, version, check);
    const std::size_t links = split(record.links.value_or(""), ",").size();
    if (links <= devices) continue;
    if (record.detected) {
      check.fault(record.place,
                  "autodetection would give Links for {} GPUs, and Gres has {}; list all of them, or use "
                  "AutoDetect=off",
                  links, devices);
    } else {
      check.fault(record.place, "Links has {} entries, and the node offers {} of {}", links, devices, record.name);
    }
  }
}

}  // namespace rdma_probe::nodeconf
