#include "site/suspects.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "job/log.hpp"
#include "nodeconf/running_config.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"
#include "site/job_comment.hpp"

namespace rdma_probe::site {
namespace {

// The job's tasks wait for their verdict meanwhile.
constexpr Duration longest_wait_for_slurm = 10s;

// Both ends of a link are suspects: the patrol has the peers to tell them apart.
Nodes suspects_in(const RunRecord& report) {
  Nodes suspects;
  for (const Finding& finding : report.findings) {
    const bool is_link = finding.kind == FindingKind::link;
    if (!finding.node || traits_of(finding.code.known().value_or(Cause::unconfirmed)).drain_word.empty()) continue;
    suspects.push_back(*finding.node);
    if (is_link && finding.peer) suspects.push_back(finding.peer->node);
  }
  return suspects;
}

}  // namespace

void tell_site_of_findings(const RunRecord& report) try {
  if (report.verdict != Verdict::faulty || !report.job_id) return;
  const std::string avoided = report::exclude_list(report);
  job::write_system_log(job::Severity::warning, fmt::format("job {} of user {}: {}{}{}", *report.job_id, getuid(),
                                                            report::verdict_in_brief(&report),
                                                            avoided.empty() ? "" : "; nodes to avoid: ", avoided));
  const Nodes suspects = suspects_in(report);
  if (suspects.empty()) return;
  const slurm::Call call{.deadline = Deadline(longest_wait_for_slurm)};
  const SlurmJob slurm_job(*report.job_id, false, call);
  job::JobNote note = note_of(slurm_job, call);
  const Nodes earlier = std::exchange(note.suspects, {});
  note.add_suspects(suspects);
  note.add_suspects(earlier);
  if (note.suspects != earlier) save_note(slurm_job, note, call);
} catch (const Error& error) {
  tell(fmt::format("the site's patrol was not asked to test the bad nodes: {}", error.what()));
}

void request_test_of_spares(const RunRecord& report, const Nodes& given_back) try {
  job::JobNote note;
  note.add_suspects(nodes_except(given_back, nodes_except(given_back, suspects_in(report))));
  if (note.suspects.empty() || nodeconf::read_running_config().values("EpilogSlurmctld").empty()) return;
  const SlurmJob own = own_job();
  std::vector<std::string> argv{"sbatch",
                                "--job-name=rdma-probe-request",
                                "--comment=" + note.comment(),
                                "--time=1",
                                "--deadline=now+1hour",
                                "--output=/dev/null",
                                "--chdir=/",
                                "--wrap=true"};
  for (const char* field : {"Partition", "Account", "QOS", "Reservation"}) {
    if (!own.text(field).empty()) argv.push_back(fmt::format("--{}={}", to_lower(field), own.text(field)));
  }
  slurm::ask(std::move(argv),
             {.deadline = Deadline(longest_wait_for_slurm), .environment = environment_without_job_options()});
} catch (const Error& error) {
  tell(fmt::format("the site's patrol will hear of the bad nodes only when this job ends: {}", error.what()));
}

}  // namespace rdma_probe::site
