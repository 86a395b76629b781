// A failure makes every other rank fail too, so the rules are tried from the surest sign of a first cause to the
// weakest. None names a node on a guess.

#include "explain/causes.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::size_t most_quoted_events = 6;
// With two, a scan cannot tell which end is bad.
constexpr std::size_t fewest_nodes_to_scan = 3;

std::string fold_nodes(std::set<std::string> nodes) {
  nodes.erase("");
  return fold_hostlist({nodes.begin(), nodes.end()});
}

Reading undecided(const JobLog& log) {
  const Events timeouts = log.events_of({Meaning::timed_out});
  const Events victims = log.events_of({Meaning::victim});
  const Events exits = log.events_of({Meaning::exited});
  const Events endings = log.events_of({Meaning::ended});
  Events unanswered = log.events_of({Meaning::link_unanswered});
  std::erase_if(unanswered, [](const Event* event) { return event->note.empty(); });
  Reading reading;
  if (!timeouts.empty()) {
    reading.summary =
        "Ranks timed out waiting for each other, and the log does not show which was awaited. A link "
        "that was cut silently looks like this, and so does a mistake in the order of collectives.";
    reading.evidence = timeouts;
  } else if (!unanswered.empty() && (exits.empty() || unanswered.front()->precedes(*exits.front()))) {
    // No process had ended, so it was not a dead peer that they waited for.
    reading = {.cause = JobCause::network, .evidence = unanswered};
    for (const Event* event : unanswered) reading.suspects.insert(event->node);
    reading.summary =
        fmt::format("RDMA retries ran out on {}. The log does not show which of them, or what between them, is bad.",
                    fold_nodes(reading.suspects));
  } else if (!victims.empty()) {
    reading.summary = name_writers({victims.front()}) +
                      " lost a peer. The log does not show whether the peer's process ended or the network failed.";
    reading.evidence = victims;
  } else if (!exits.empty() && !exits.front()->was_told_to_end) {
    reading.summary = "Tasks failed, and the log has no known error that says why.";
    reading.evidence = exits;
  } else if (!endings.empty()) {
    reading.summary = fmt::format("{}, and the log shows no failure before that.", endings.front()->note);
    reading.evidence = {endings.front()};
  } else {
    reading.summary =
        "The log shows no failure. A job that hangs, as NCCL does on an interface that reaches nobody, "
        "may print nothing.";
  }
  reading.evidence.resize(std::min<std::size_t>(reading.evidence.size(), 2));
  return reading;
}

Reading best_reading(const JobLog& log) {
  if (auto own = first_own_failure(log)) return *own;
  auto network = network_failure(log);
  // A rank that never began a collective was not held up by a link that dropped on another node.
  auto stuck = log.events_of({Meaning::unreachable}).empty() ? stuck_rank(log) : std::nullopt;
  if (stuck && network) {
    const bool is_elsewhere = std::ranges::all_of(stuck->ranks, [&](std::int64_t rank) {
      const std::string node = log.places().node_of_rank(rank);
      return !node.empty() && std::ranges::count(network->places, node, &Place::node) == 0;
    });
    if (!is_elsewhere) stuck.reset();
  }
  if (stuck) return *stuck;
  // An exit with a reason, or with victims, says more than a link that dropped at some time.
  auto exit = unexplained_exit(log);
  const bool has_reason = exit && exit->evidence.front()->meaning == Meaning::raised;
  const bool has_victims = exit && !exit->at_fault.empty() && !log.events_of({Meaning::unreachable}).empty() &&
                           exit->at_fault.front()->precedes(*log.events_of({Meaning::unreachable}).front());
  if (has_reason || has_victims || (exit && !network)) return *exit;
  if (network) return *network;
  return vanished_node(log).value_or(undecided(log));
}

std::vector<Quote> quotes_of(const JobLog& log, Events events) {
  // What the nodes said of their links is always worth a look.
  events.resize(std::min(events.size(), most_quoted_events));
  for (const Event* link : log.events_of({Meaning::link_dropped, Meaning::link_errors})) {
    if (events.size() < most_quoted_events + 2) events.push_back(link);
  }
  std::ranges::sort(events, {}, [](const Event* event) { return std::pair(event->file, event->line); });
  std::vector<Quote> quotes;
  for (const Event* event : events) {
    std::vector<Quote> lines = event->other_lines;
    lines.push_back(log.quote(*event));
    std::ranges::sort(lines, {}, &Quote::line);
    for (Quote& line : lines) {
      const auto is_same = [&](const Quote& old) { return old.line == line.line && old.file == line.file; };
      if (std::ranges::none_of(quotes, is_same)) quotes.push_back(std::move(line));
    }
  }
  return quotes;
}

void advise_scan(const JobLog& log, std::set<std::string> suspects, Explanation& explanation) {
  const std::vector<std::string>& job_nodes = log.places().job_nodes();
  const std::size_t wanted = suspects.empty() ? job_nodes.size() : fewest_nodes_to_scan;
  explanation.next_step = suspects.empty() ? "Scan the job's nodes" : "Scan the suspects";
  for (auto node = job_nodes.begin(); node != job_nodes.end() && suspects.size() < wanted; ++node)
    suspects.insert(*node);
  if (suspects.empty()) explanation.next_step += ", which --job or --nodes would fill in";
  explanation.next_step += ":";
  explanation.next_command =
      fmt::format("srun --rdma-probe -w {}", suspects.empty() ? "NODES" : shell_quote(fold_nodes(suspects)));
  if (!suspects.empty() && suspects.size() < fewest_nodes_to_scan && job_nodes.empty())
    *explanation.next_command += fmt::format(" -N{}", fewest_nodes_to_scan);
}

void advise(const JobLog& log, const Reading& reading, Explanation& explanation) {
  if (reading.remedy == Remedy::scan) {
    advise_scan(log, reading.suspects, explanation);
  } else if (reading.remedy == Remedy::mend_job) {
    explanation.next_step = "Mend the job, and submit it again. No node needs to be avoided.";
  } else if (explanation.nodes.empty()) {
    explanation.next_step = "The log does not show the node. Give --job, or the job's nodes with --nodes.";
  } else {
    explanation.next_step = reading.remedy == Remedy::exclude
                                ? "Tell the cluster's administrators, and submit the job again without that node:"
                                : "Submit the job again. If the same node fails again, leave it out:";
    explanation.next_command = fmt::format("sbatch --exclude={} SCRIPT", shell_quote(explanation.nodes));
  }
}

}  // namespace

std::string name_culprits(const std::set<std::int64_t>& ranks, const std::set<std::string>& nodes) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const std::int64_t rank : ranks) numbers.push_back(std::to_string(rank));
  std::string list = fold_hostlist(std::move(numbers));
  std::erase_if(list, [](char c) { return c == '[' || c == ']'; });
  const std::string who = ranks.empty() ? "A process" : fmt::format("Rank{} {}", ranks.size() > 1 ? "s" : "", list);
  const std::string where = fold_nodes(nodes);
  return where.empty() ? who : fmt::format("{} on {}", who, where);
}

std::string name_writers(const Events& events) {
  std::set<std::int64_t> ranks;
  std::set<std::string> nodes;
  for (const Event* event : events) {
    if (event->rank) ranks.insert(*event->rank);
    nodes.insert(event->node);
  }
  return name_culprits(ranks, nodes);
}

Explanation explain_log(const JobLog& log) {
  Reading reading = best_reading(log);
  Explanation explanation{
      .cause = reading.cause, .summary = reading.summary, .evidence = quotes_of(log, reading.evidence)};
  std::set<std::string> nodes;
  for (const std::int64_t rank : reading.ranks) nodes.insert(log.places().node_of_rank(rank));
  for (const Event* event : reading.at_fault) {
    if (event->rank) reading.ranks.insert(*event->rank);
    nodes.insert(event->node);
  }
  for (const Place& place : reading.places) {
    nodes.insert(place.node);
    if (!place.device.empty()) explanation.nics.push_back(place);
  }
  explanation.ranks.assign(reading.ranks.begin(), reading.ranks.end());
  explanation.nodes = fold_nodes(nodes);
  advise(log, reading, explanation);
  return explanation;
}

}  // namespace rdma_probe::explain
