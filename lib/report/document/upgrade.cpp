#include "report/document/upgrade.hpp"

#include <map>

#include "options/settings.hpp"
#include "report/clock.hpp"
#include "report/standing.hpp"

namespace rdma_probe::report {
namespace {

constexpr std::string_view lacking_note =
    "This report lacks the nodes' inventories and the reach checks that passed, as those of release 1.0.0 do. It was "
    "judged without card models, PCIe links, ARP settings, NICs that were missing or left alone, and other traffic "
    "outside the retests. It has fewer retests than a run now makes, so each one counted for more.";

// Release 1.0.0 stored only what the judge showed, and the options as text.
void upgrade_for_the_judge(RunRecord& run, bool has_settings, std::string_view origin) {
  if (!has_settings) run.settings = options::plan_settings_from(run.options, fmt::format("{}: ", origin));
  run.settings.mode = run.mode;
  // The NICs that these chose are the listed ones.
  run.settings.devices.clear();
  run.settings.netdevs.clear();
  run.settings.gid_index.reset();
  if (std::count(run.notes.begin(), run.notes.end(), lacking_note) == 0) run.notes.emplace_back(lacking_note);
}

// Up to release 1.1.0, a round's retests of paths all ran at once, and could slow each other on a rail's uplinks.
void mark_retests_with_company(RunRecord& run) {
  std::map<std::pair<std::uint32_t, std::optional<std::uint32_t>>, Trial*> firsts;  // by round and rail
  for (Trial& trial : run.checks) {
    if (!trial.measurement.retest || trial.outcome.flow_results.empty()) continue;
    const auto [first, is_new] = firsts.try_emplace({trial.round, trial.rail}, &trial);
    trial.had_company = first->second->had_company = !is_new;
  }
}

}  // namespace

// Up to release 1.1.0, each retest counted as a new draw, however soon it came.
Policy policy_before_reading() { return {.dip_length_s = 1e-3}; }

bool has_nic_figures(const RunRecord& run) {
  const std::vector<NicRef> nics = run.nics();
  return std::any_of(nics.begin(), nics.end(), [&](NicRef nic) { return run.summary(nic).send_gbps.has_value(); });
}

void upgrade(RunRecord& run, Keep keep, bool has_settings, std::string_view origin) {
  // Release 1.1.0 added the figures of each NIC, and the next one the standing of each node and clock times.
  if (!has_nic_figures(run)) summarize_nics(run);
  const auto has_standing = [](const Inventory& node) { return node.standing.has_value(); };
  if (std::none_of(run.nodes.begin(), run.nodes.end(), has_standing)) mark_nodes_to_avoid(run);
  add_clock_times(run);
  run.answered_questions = run.version != "1.0.0" && run.version != "1.1.0";
  if (!run.answered_questions) mark_retests_with_company(run);
  if (keep == Keep::whole && !run.complete) upgrade_for_the_judge(run, has_settings, origin);
}

}  // namespace rdma_probe::report
