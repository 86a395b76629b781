#include <fmt/format.h>

#include <algorithm>

#include "plan/reach_log.hpp"

namespace rdma_probe::plan {
namespace {

class ReachJudge {
 public:
  ReachJudge(RunState& run, const ReachLog& log)
      : run_(run), fabric_(run.fabric), known_(run.reachability), log_(log), dead_rails_(fabric_.rails.size()) {
    for (PortId port = 0; port < fabric_.ports.size(); ++port) {
      for (const PortId peer : known_.peers_of(port)) {
        anything_works_ = true;
        routing_seen_ |= fabric_.ports[peer].subnet != fabric_.ports[port].subnet;
        rails_meet_ |= rail_of(peer) != rail_of(port);
      }
    }
  }

  void judge(const std::vector<Link>& proposed, const std::unordered_set<std::uint64_t>& excused) {
    if (!run_.ledger.interrupted()) {
      for (std::uint32_t rail = 0; rail < fabric_.rails.size(); ++rail) judge_rail(rail);
    }
    std::vector<Link> failed;
    for (const Link& link : proposed) {
      const ReachLog::Miss* miss = log_.miss(link);
      if (miss == nullptr || excused.contains(link.key()) || run_.unused_rails[rail_of(link.server)]) continue;
      if (known_.reached(link)) {
        add(link, Standing::doubt, "transient", "a first exchange failed and a second passed: " + reason_of(link));
      } else {
        keep_failure(link, miss->outcome);
        failed.push_back(link);
      }
    }
    for (PortId port = 0; port < fabric_.ports.size(); ++port) judge_nic(port);
    for (const Link& link : failed) {
      if (run_.faults.condemned(link) || dead_rails_[rail_of(link.server)]) continue;
      if (log_.dead(link)) {
        judge_link(link);
      } else if (fabric_.mode == Mode::matrix && known_.failed(link)) {
        judge_cell(link);
      }
    }
  }

 private:
  std::uint32_t rail_of(PortId port) const { return fabric_.ports[port].rail; }
  const std::string& reason_of(const Link& link) const { return log_.miss(link)->outcome.failure->reason; }

  // It stands in the results for the link's first test, which it kept from running.
  void keep_failure(const Link& link, const Outcome& outcome) {
    Measurement measurement = run_.workload.measurement(link, run_.workload.steps_of(link).front());
    measurement.purpose = Purpose::reach;
    trial_of_[link.key()] = run_.ledger.keep(measurement, outcome);
  }

  std::vector<std::uint32_t> trials_of(const Link& link) const {
    const auto found = trial_of_.find(link.key());
    return found == trial_of_.end() ? std::vector<std::uint32_t>{} : std::vector{found->second};
  }

  void add(const Link& link, Standing standing, std::string code, std::string reason) {
    run_.faults.add({link.client, link.server, standing, std::move(code), std::move(reason), {}, trials_of(link)});
  }

  void judge_rail(std::uint32_t rail) {
    const std::vector<PortId>& ports = fabric_.rails[rail];
    const auto orphans = std::count_if(ports.begin(), ports.end(), [&](PortId port) { return log_.orphan(port); });
    if (orphans < 3 || std::any_of(ports.begin(), ports.end(), [&](PortId port) { return known_.works(port); })) return;
    const PortId example = *std::find_if(ports.begin(), ports.end(), [&](PortId port) { return log_.orphan(port); });
    dead_rails_[rail] = true;
    const std::string what =
        fmt::format("none of the {} NICs on the rail of {} reaches another", orphans, fabric_.label(example));
    if (anything_works_ && !fabric_.named_by_user()) {
      run_.unused_rails[rail] = true;
      run_.remarks.warn(
          about_fabric("isolated", what + ", so it is taken to be unused; name it with dev if it is not"));
    } else {
      const Link link{example, log_.missed_peers(example).front()};
      run_.remarks.fault(about_fabric("unreachable", fmt::format("{}: {}", what, reason_of(link))));
    }
  }

  void judge_nic(PortId port) {
    if (!log_.orphan(port)) return;
    std::vector<Link> witnesses;
    std::uint32_t tries = 0;
    for (const PortId peer : log_.missed_peers(port)) {
      tries += log_.miss({port, peer})->tries;
      if (known_.works(peer) && rail_of(peer) == rail_of(port)) witnesses.push_back({peer, port});
    }
    if (witnesses.empty() || tries < 2) {
      if (fabric_.mode == Mode::matrix && fabric_.rails[rail_of(port)].size() == 1 && !fabric_.single_node()) {
        run_.remarks.warn(
            fabric_.about_nic(port, "isolated", "it reaches nothing, and has no counterpart to compare with"));
      }
      return;
    }
    const Link& first = witnesses.front();
    run_.faults.add({.port = port,
                     .code = "unreachable",
                     .reason = fmt::format("it reaches no peer, not even {}, which reaches others: {}",
                                           fabric_.label(first.server), reason_of(first)),
                     .trials = trials_of(first)});
  }

  void judge_link(const Link& link) {
    const bool ends_work = known_.works(link.server) && known_.works(link.client);
    const bool may_be_unused = anything_works_ && !fabric_.named_by_user();
    const std::string& reason = reason_of(link);
    if (link.server == link.client) {
      add(link, Standing::confirmed, "unreachable", "it cannot reach itself: " + reason);
    } else if (may_be_unused && !routing_seen_ &&
               fabric_.ports[link.server].subnet != fabric_.ports[link.client].subnet) {
      add(link, Standing::doubt, "isolated",
          "the ends share no subnet and do not reach each other, so they are taken to be on separate networks: " +
              reason);
    } else if (ends_work) {
      add(link, Standing::confirmed, "unreachable", "both NICs reach other peers, but not each other: " + reason);
    } else if (may_be_unused && fabric_.mode == Mode::matrix) {
      add(link, Standing::doubt, "isolated", "neither NIC reaches anything, so the rail is dead or unused: " + reason);
    } else {
      add(link, Standing::confirmed, "unreachable",
          "nothing gets through, and the evidence cannot tell which end is at fault: " + reason);
    }
  }

  // A dead cell is normal between separate rails. It was checked only once, so elsewhere it is no more than a doubt.
  void judge_cell(const Link& link) {
    const bool one_network = fabric_.ports[link.server].subnet == fabric_.ports[link.client].subnet;
    if (!rails_meet_ || !one_network || !known_.works(link.server) || !known_.works(link.client)) return;
    add(link, Standing::doubt, "partly-reachable",
        "the NICs seem to be on one network, and reach others but not each other: " + reason_of(link));
  }

  RunState& run_;
  const Fabric& fabric_;
  const Reachability& known_;
  const ReachLog& log_;
  std::vector<bool> dead_rails_;
  std::unordered_map<std::uint64_t, std::uint32_t> trial_of_;
  bool anything_works_ = false;
  bool routing_seen_ = false;
  bool rails_meet_ = false;
};

}  // namespace

void judge_reach(RunState& run, const ReachLog& log, const std::vector<Link>& proposed,
                 const std::unordered_set<std::uint64_t>& excused) {
  ReachJudge(run, log).judge(proposed, excused);
}

}  // namespace rdma_probe::plan
