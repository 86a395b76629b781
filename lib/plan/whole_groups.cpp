#include "plan/whole_groups.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.hpp"

namespace rdma_probe::plan {
namespace {

constexpr double least_line_share = 0.75;
constexpr std::size_t sampled_links = 3;
constexpr double worthwhile_gain = 1.15;

struct GroupCase {
  std::uint32_t group = 0;
  std::vector<std::uint32_t> observations;
  bool misses_bound = false;
  bool misses_line = false;
};

class GroupJudge {
 public:
  GroupJudge(RunState& run, Series& series) : run_(run), fabric_(run.fabric), series_(series) {}

  void judge() {
    std::vector<GroupCase> cases(fabric_.group_count);
    for (std::uint32_t index = 0; index < series_.observations().size(); ++index) {
      const std::uint32_t ours = series_.group_of(series_.at(index).from);
      const std::uint32_t theirs = series_.group_of(series_.at(index).to);
      cases[ours].observations.push_back(index);
      if (theirs != ours) cases[theirs].observations.push_back(index);
    }
    for (std::uint32_t group = 0; group < cases.size(); ++group) {
      GroupCase& entry = cases[group];
      entry.group = group;
      if (entry.observations.empty()) continue;
      entry.misses_bound = best_of(entry).score < series_.bound(group);
      entry.misses_line = typical_line_share(entry).value_or(1) < least_line_share;
      if (entry.misses_bound || entry.misses_line) examine(entry);
    }
    warn_of_uneven_rails(cases);
  }

 private:
  const Observation& best_of(const GroupCase& entry) const {
    const auto lower = [&](std::uint32_t a, std::uint32_t b) { return series_.at(a).score < series_.at(b).score; };
    return series_.at(*std::max_element(entry.observations.begin(), entry.observations.end(), lower));
  }

  // 0 where the line rate is no yardstick.
  double line_gbps(const Observation& seen) const {
    const Step& step = series_.step();
    if (series_.aspect() != Aspect::bandwidth || fabric_.tcp || fabric_.settings.hand_tuned ||
        step.size_bytes < default_size_bytes(Test::write_bw) || series_.expected(seen) == 0) {
      return 0;
    }
    return std::min(fabric_.ports[port_of(seen.from)].line_gbps, fabric_.ports[port_of(seen.to)].line_gbps) *
           (fabric_.settings.bidirectional ? 2 : 1);
  }

  std::optional<double> typical_line_share(const GroupCase& entry) const {
    std::vector<double> shares;
    for (const std::uint32_t index : entry.observations) {
      const Observation& seen = series_.at(index);
      const double line = line_gbps(seen);
      if (line == 0 || seen.excuse != Excuse::none || seen.score == 0) continue;
      shares.push_back(std::min(series_.best(seen.from), series_.best(seen.to)) / line);
    }
    if (shares.empty()) return std::nullopt;
    std::nth_element(shares.begin(), shares.begin() + shares.size() / 2, shares.end());
    return shares[shares.size() / 2];
  }

  // One queue pair cannot fill every link, both ways at once may not fit through PCIe, and an EFA's rate is the
  // card's, while the instance may be allowed less.
  bool line_rate_binds(const Observation& seen) const {
    return fabric_.mode != Mode::matrix && fabric_.settings.qps.value_or(4) >= 4 && !fabric_.settings.bidirectional &&
           fabric_.transport_of(port_of(seen.from)) == Transport::rc;
  }

  // Gives the best of the new observations.
  std::optional<Observation> sample_alone(GroupCase& entry) {
    std::vector<std::uint32_t> chosen = entry.observations;
    std::erase_if(chosen, [&](std::uint32_t index) {
      const Link link = series_.link_of(series_.at(index));
      return run_.ledger.lost(link) || run_.faults.condemned(link);
    });
    const auto rank = [&](std::uint32_t index) {
      return std::tuple(series_.at(index).excuse != Excuse::none, -series_.at(index).score, index);
    };
    const auto last = chosen.begin() + std::min(sampled_links, chosen.size());
    std::partial_sort(chosen.begin(), last, chosen.end(), [&](auto a, auto b) { return rank(a) < rank(b); });

    Round round{.max_concurrent = 1};
    for (auto index = chosen.begin(); index != last; ++index) {
      round.measurements.push_back(
          series_.retest_of(series_.at(*index).from, series_.at(*index).to, index == chosen.begin()));
    }
    std::vector<Outcome> outcomes = run_.ledger.run(round);
    std::optional<Observation> best;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      const auto index = series_.add_retest(round.measurements[i], std::move(outcomes[i]));
      if (!index) continue;
      entry.observations.push_back(*index);
      if (!best || series_.at(*index).score > best->score) best = series_.at(*index);
    }
    return best;
  }

  void examine(GroupCase& entry) {
    if (!entry.misses_bound && fabric_.mode == Mode::matrix) return report_line_rate(entry, best_of(entry));
    const std::optional<Observation> alone = sample_alone(entry);
    if (!alone) return series_.waive_bound(entry.group);
    const double typical = series_.typical(entry.group);
    if (series_.aspect() == Aspect::bandwidth && typical > 0 && alone->score > worthwhile_gain * typical) {
      raise_yardstick(entry, *alone);
    }
    Observation best = best_of(entry);
    if (best.score < series_.bound(entry.group)) {
      const bool busy = alone->excuse == Excuse::busy;
      if (busy) best = *alone;
      report(entry, best, busy ? Standing::doubt : Standing::confirmed, busy ? "busy" : series_.code_for(best),
             series_.describe_shortfall(best));
      series_.waive_bound(entry.group);
      if (best.score == 0) run_.broken_groups[entry.group] = true;
    } else if (entry.misses_line && alone->score < least_line_share * line_gbps(*alone)) {
      report_line_rate(entry, *alone);
    }
  }

  void raise_yardstick(const GroupCase& entry, const Observation& alone) {
    const Measurement& made = run_.ledger.trials()[alone.trial].measurement;
    run_.remarks.warn(about_fabric(
        "held-back",
        fmt::format("links like that of {} first reached {:.4g} Gb/s, but {} alone with {} QPs of {}: they "
                    "share a bottleneck or need that much in flight, so the others were measured again",
                    fabric_.label(port_of(alone.from)), series_.typical(entry.group), series_.describe(alone), made.qps,
                    format_size(made.size_bytes))));
    series_.raise_yardstick(entry.group, alone.score);
  }

  void report_line_rate(const GroupCase& entry, const Observation& best) {
    const double line = line_gbps(best);
    if (line == 0 || best.score >= least_line_share * line) return;
    const bool binds = line_rate_binds(best) && best.excuse == Excuse::none;
    report(entry, best, binds ? Standing::confirmed : Standing::doubt, binds ? "slow" : "below-line-rate",
           fmt::format("{}, {:.0f}% of the line rate of {:.4g} Gb/s", series_.describe(best), 100 * best.score / line,
                       line));
  }

  // About the one link or the one NIC, where the group is no more than that.
  void report(const GroupCase& entry, const Observation& best, Standing standing, const std::string& code,
              const std::string& shortfall) {
    const Link link = series_.link_of(best);
    const auto everywhere = [&](const auto& holds) {
      return std::all_of(entry.observations.begin(), entry.observations.end(),
                         [&](std::uint32_t index) { return holds(series_.link_of(series_.at(index))); });
    };
    const bool blameless = best.excuse != Excuse::none;
    const std::string excuse = blameless ? fmt::format("; {}", describe_excuse(best.excuse)) : "";
    const std::string reason =
        fmt::format("{}{}{}", shortfall, best.retest ? ", also when measured alone" : "", excuse);
    if (everywhere([&](const Link& other) { return other.key() == link.key(); }) &&
        !(blameless && link.server == link.client)) {
      const bool undecided = link.server != link.client && standing == Standing::confirmed && !blameless;
      return run_.faults.add({link.client,
                              link.server,
                              standing,
                              code,
                              reason + (undecided ? "; the evidence cannot tell which end is at fault" : ""),
                              {},
                              {best.trial}});
    }
    for (const PortId port : {link.client, link.server}) {
      const auto on_port = [&](const Link& other) { return other.server == port || other.client == port; };
      if (!blameless && fabric_.ports[port].group == entry.group && everywhere(on_port)) {
        return run_.faults.add({port, {}, standing, code, reason, {}, {best.trial}});
      }
    }
    Finding finding = about_fabric(code, fmt::format("no link like {} to {} does better than this one: {}",
                                                     fabric_.label(link.client), fabric_.label(link.server), reason));
    if (standing == Standing::confirmed) return run_.remarks.fault(std::move(finding));
    run_.remarks.warn(std::move(finding));
  }

  // Without real rates nothing says that two rails should be alike, so a difference is only pointed out.
  void warn_of_uneven_rails(const std::vector<GroupCase>& cases) {
    if (series_.aspect() != Aspect::bandwidth || fabric_.tcp) return;
    std::vector<Observation> rails;
    for (const GroupCase& entry : cases) {
      if (entry.observations.empty() || series_.typical(entry.group) == 0) continue;
      const Observation& best = best_of(entry);
      if (fabric_.ports[port_of(best.from)].line_gbps == 0 && !best.unsteady && best.excuse == Excuse::none) {
        rails.push_back(best);
      }
    }
    std::sort(rails.begin(), rails.end(), [](const auto& a, const auto& b) { return a.score < b.score; });
    if (rails.empty() || rails.front().score >= 0.6 * rails.back().score) return;
    run_.remarks.warn(about_fabric(
        "uneven-rails",
        fmt::format("{} on the rail of {}, and {:.4g} Gb/s on that of {}; if they should be alike, set min-gbps",
                    series_.describe(rails.front()), fabric_.label(port_of(rails.front().from)), rails.back().score,
                    fabric_.label(port_of(rails.back().from)))));
  }

  RunState& run_;
  const Fabric& fabric_;
  Series& series_;
};

}  // namespace

void judge_whole_groups(RunState& run, Series& series) { GroupJudge(run, series).judge(); }

}  // namespace rdma_probe::plan
