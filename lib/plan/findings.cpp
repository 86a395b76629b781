#include "plan/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "node/counters.hpp"
#include "plan/norms.hpp"

namespace rdma_probe::plan {
namespace {

class FindingWriter {
 public:
  explicit FindingWriter(RunState& run) : run_(run), fabric_(run.fabric), norms_(run.fabric) {}

  void write(const std::vector<bool>& explained) {
    const std::vector<Fault>& faults = run_.faults.all();
    std::map<std::uint32_t, std::vector<const Fault*>> bad_nics_by_node;
    for (std::size_t index = 0; index < faults.size(); ++index) {
      const Fault& fault = faults[index];
      if (!explained[index] && !fault.peer && fault.standing == Standing::confirmed) {
        bad_nics_by_node[fabric_.node_of(fault.port)].push_back(&fault);
      }
    }
    for (const auto& [node, bad_nics] : bad_nics_by_node) write_node(node, bad_nics);
    for (std::size_t index = 0; index < faults.size(); ++index) {
      const Fault& fault = faults[index];
      if (explained[index] || run_.faults.condemned(fault.port) || run_.faults.condemned(fault.link().server)) continue;
      if (fault.standing == Standing::confirmed) {
        run_.remarks.fault(finding_of(fault));
      } else if (!run_.faults.condemned(fault.link())) {
        run_.remarks.warn(finding_of(fault));
      }
    }
    warn_of_oddities();
  }

 private:
  void write_node(std::uint32_t node, const std::vector<const Fault*>& bad_nics) {
    const std::vector<PortId>& ports = fabric_.ports_of[node];
    const auto port_count = static_cast<std::size_t>(
        std::count_if(ports.begin(), ports.end(), [&](PortId id) { return run_.takes_part(id); }));
    const Fault& first = *bad_nics.front();
    const bool alike =
        std::all_of(bad_nics.begin(), bad_nics.end(), [&](const Fault* fault) { return fault->code == first.code; });
    if (port_count < 2 || bad_nics.size() < port_count || !alike) {
      for (const Fault* fault : bad_nics) run_.remarks.fault(finding_of(*fault));
      return;
    }
    Finding whole = about_node(fabric_.nodes[node].name, first.code,
                               fmt::format("all {} of its NICs fail alike; for {}, {}", port_count,
                                           fabric_.device_label(first.port), first.reason));
    whole.direction = first.direction;
    for (const Fault* fault : bad_nics) {
      if (fault->direction != first.direction) whole.direction.reset();
      corroborate(*fault, fault->port, whole.evidence);
    }
    run_.remarks.fault(std::move(whole));
  }

  Finding finding_of(const Fault& fault) const {
    Finding finding =
        fabric_.about_link(fault.port, fault.peer.value_or(fault.port),
                           fault.standing == Standing::unconfirmed ? "unconfirmed" : fault.code, fault.reason);
    finding.direction = fault.direction;
    corroborate(fault, fault.port, finding.evidence);
    if (fault.peer) corroborate(fault, *fault.peer, finding.evidence);
    return finding;
  }

  void corroborate(const Fault& fault, PortId port, std::vector<std::string>& evidence) const {
    std::map<std::string_view, std::uint64_t> moved;
    for (const std::uint32_t index : fault.trials) {
      const Trial& trial = run_.ledger.trials()[index];
      const bool serves = trial.measurement.server == fabric_.ports[port].ref;
      for (const auto& [name, count] : (serves ? trial.outcome.server : trial.outcome.client).counters)
        moved[name] += count;
    }
    for (const auto& [name, count] : moved) {
      const node::CounterMeaning meaning = node::counter_meaning(name);
      if (meaning.kind == node::CounterClass::traffic || meaning.kind == node::CounterClass::other) continue;
      evidence.push_back(fmt::format("{}: {} rose by {} ({})", fabric_.label(port), name, count, meaning.explanation));
    }
    for (const Norms::Oddity& oddity : norms_.oddities(port)) {
      evidence.push_back(fmt::format("{}: {}", fabric_.label(port), oddity.text));
    }
  }

  void warn_of_oddities() {
    for (PortId id = 0; id < fabric_.ports.size(); ++id) {
      if (!run_.takes_part(id) || run_.faults.condemned(id)) continue;
      for (Norms::Oddity& oddity : norms_.oddities(id)) {
        if (!oddity.code.empty()) run_.remarks.warn(fabric_.about_nic(id, oddity.code, std::move(oddity.text)));
      }
    }
  }

  RunState& run_;
  const Fabric& fabric_;
  Norms norms_;
};

}  // namespace

void write_findings(RunState& run, const std::vector<Link>& links) {
  FindingWriter(run).write(blame_switches(run, links));
}

}  // namespace rdma_probe::plan
