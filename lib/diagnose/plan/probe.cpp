#include "plan/probe.hpp"

#include "judge/judge.hpp"
#include "plan/steps.hpp"

namespace rdma_probe::plan {
namespace {

// One run's measurements, from the first check until the judge has no more questions.
class ProbeRun {
 public:
  ProbeRun(Probe& probe, Stream& stream, const RunSoak& run_soak)
      : probe_(probe),
        evidence_(probe.evidence),
        stream_(stream),
        run_soak_(run_soak),
        agenda_(probe.fabric, probe.flows, stream),
        now_{probe.fabric, probe.pattern, evidence_, probe.flows, probe.diagnosis, probe.workload, agenda_},
        checks_(now_),
        sweeper_(now_),
        first_pass_(now_, checks_, sweeper_),
        retests_(now_, checks_, sweeper_),
        must_soak_(evidence_.settings.soak.has_value()) {
    if (soak_measures_nics(evidence_.settings) || probe.fabric.coverage.across_rails)
      first_pass_.take = [this](Planned planned) { put_off_.push_back(std::move(planned)); };
  }

  void run() {
    for (;;) {
      const std::size_t known = evidence_.trials.size();
      const bool was_under_way = stream_.collect(evidence_.trials);
      agenda_.take(std::span(evidence_.trials).subspan(known));
      if (was_under_way) take_results(known);
      if (!evidence_.interrupted) plan_next();
      if (agenda_.is_idle() && (evidence_.interrupted || !go_on_when_idle())) return;
    }
  }

 private:
  // Checks go first, as they do when a saved run is judged again.
  void take_results(std::size_t first) {
    std::vector<Trial>& trials = evidence_.trials;
    const auto stopped = std::remove_if(trials.begin() + first, trials.end(), [](const Trial& trial) {
      return trial.outcome.failed_as(FailureKind::interrupted);
    });
    evidence_.interrupted |= stopped != trials.end();
    trials.erase(stopped, trials.end());
    if (!std::is_partitioned(trials.begin() + first, trials.end(), is_check))
      std::stable_partition(trials.begin() + first, trials.end(), is_check);
    for (Trial& trial : std::span(trials).subspan(first)) trial.round = evidence_.rounds;
    ++evidence_.rounds;
    probe_.flows.update();
    probe_.judge_again();
  }

  // A matrix's cells wait for all its checks, whose time-outs would otherwise run into their figures.
  void plan_next() {
    const judge::Diagnosis& diagnosis = probe_.diagnosis;
    checks_.answer(diagnosis.questions.front());
    sweeper_.answer(diagnosis.path_questions);
    sweeper_.sweep_rails();
    if (!probe_.fabric.coverage.across_rails) first_pass_.advance(false);
    checks_.check_leaf_pairs();
    for (const judge::Questions& questions : std::span(diagnosis.questions).subspan(1)) {
      if (put_off_.empty()) retests_.answer(questions);
    }
  }

  // False when the run is over.
  bool go_on_when_idle() {
    if (!first_pass_.is_done()) {
      first_pass_.advance(true);
    } else if (!put_off_.empty() && probe_.fabric.coverage.across_rails) {
      measure_cells();
    } else if (must_soak_ && !put_off_.empty()) {
      soak();
    } else {
      for (Measurement& check : gpu_path_checks(now_))
        agenda_.add({.measurement = std::move(check), .max_concurrent = evidence_.settings.max_concurrent});
      if (!agenda_.is_idle()) return true;
      if (!must_soak_) return false;
      soak();
    }
    return true;
  }

  void append(std::vector<Trial> trials) {
    const std::size_t known = evidence_.trials.size();
    std::move(trials.begin(), trials.end(), std::back_inserter(evidence_.trials));
    take_results(known);
  }

  void measure_cells() {
    first_pass_.take = nullptr;
    std::vector<Measurement> cells;
    for (Planned& planned : std::exchange(put_off_, {})) cells.push_back(std::move(planned.measurement));
    if (cells_may_overlap(probe_.fabric, cells)) return append(run_cells_together(probe_.fabric, cells, stream_));
    for (Measurement& cell : cells) agenda_.add(std::move(cell));
  }

  // Where the soak's own flows measure the NICs, only those that it has not shown to send, or to receive, are measured
  // after it.
  void soak() {
    must_soak_ = false;
    std::vector<Trial> trials = run_soak_(SoakPlan(now_));
    if (!std::exchange(first_pass_.take, nullptr))
      std::erase_if(trials, [](const Trial& trial) { return !trial.outcome.failure; });
    std::set<NicRef> clients;
    std::set<NicRef> servers;
    for (const Trial& trial : trials) {
      if (trial.outcome.bandwidth_gbps)
        clients.insert(trial.measurement.client), servers.insert(trial.measurement.server);
    }
    append(std::move(trials));
    for (Planned& planned : std::exchange(put_off_, {})) {
      const Measurement& made = planned.measurement;
      const auto is_shown = [&](NicRef from, NicRef to) { return clients.contains(from) && servers.contains(to); };
      const bool shown = is_shown(made.client, made.server) && (!made.duplex || is_shown(made.server, made.client));
      if (made.purpose == Purpose::measure && !shown && !evidence_.interrupted) agenda_.add(std::move(planned));
    }
  }

  Probe& probe_;
  RunRecord& evidence_;
  Stream& stream_;
  const RunSoak& run_soak_;
  Agenda agenda_;
  const Situation now_;
  ReachChecks checks_;
  Sweeper sweeper_;
  FirstPass first_pass_;
  Retests retests_;
  bool must_soak_;
  std::vector<Planned> put_off_;  // bandwidth tests that wait for a soak, or are a matrix's cells
};

}  // namespace

Probe::Probe(RunRecord given)
    : evidence(std::move(given)),
      pattern(pattern_for(evidence)),
      fabric(evidence, pattern.coverage),
      workload(fabric),
      flows(fabric, evidence),
      diagnosis(judge::diagnose(fabric, evidence, flows)) {}

void Probe::judge_again() { diagnosis = judge::diagnose(fabric, evidence, flows); }

void Probe::run(Stream& stream, const RunSoak& run_soak) {
  // Moving the trials of a large job would briefly double their memory, and room that is never used costs none.
  constexpr std::size_t trials_per_nic = 8;
  evidence.trials.reserve(fabric.ports.size() * trials_per_nic);
  ProbeRun(*this, stream, run_soak).run();
}

}  // namespace rdma_probe::plan
