// The causes that lie in a rank: it failed by itself, or never joined a collective.

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/error.hpp"
#include "explain/causes.hpp"

namespace rdma_probe::explain {
namespace {

// The first of some events in each file.
class FirstEvents {
 public:
  void add(const Event& event) {
    std::uint64_t& line = lines_.try_emplace(event.file, event.line).first->second;
    line = std::min(line, event.line);
  }

  bool one_precedes(const Event& event) const {
    const auto first = lines_.find(event.file);
    return first != lines_.end() && first->second < event.line;
  }
  bool one_may_precede(const Event& event) const {
    return one_precedes(event) || lines_.size() > lines_.count(event.file);
  }

 private:
  std::map<std::size_t, std::uint64_t> lines_;
};

// Who has complained of others, or of the network.
struct Complaints {
  Events all;
  bool of_network = false;
  FirstEvents long_waits;  // whatever caused one of these came well before it
  std::map<std::int64_t, FirstEvents> by_rank;
  std::map<std::string, FirstEvents> by_node;  // the empty name stands for an unknown node
  std::map<std::string, FirstEvents> unranked_by_node;

  explicit Complaints(const JobLog& log)
      : all(log.events_of({Meaning::victim, Meaning::timed_out, Meaning::unreachable})) {
    // One of many files, which names a single node, is that node's own.
    std::map<std::size_t, std::set<std::string>> nodes_in_file;
    for (const Event& event : log.events()) {
      std::set<std::string>& nodes = nodes_in_file[event.file];
      if (!event.node.empty()) nodes.insert(event.node);
    }
    for (const Event* event : all) {
      const std::set<std::string>& nodes = nodes_in_file[event->file];
      const std::string& node = nodes_in_file.size() > 1 && nodes.size() == 1 ? *nodes.begin() : event->node;
      if (event->meaning != Meaning::victim) long_waits.add(*event);
      of_network |= event->meaning == Meaning::unreachable;
      by_node[node].add(*event);
      (event->rank ? by_rank[*event->rank] : unranked_by_node[node]).add(*event);
    }
  }

  bool has_complained(const Event& event) const { return event.rank && by_rank.contains(*event.rank); }
  bool had_complained(const Event& event) const {
    return has_complained(event) && by_rank.at(event.rank.value_or(0)).one_precedes(event);
  }
  bool may_have_complained(const Event& event) const {
    if (has_complained(event)) return true;
    return std::ranges::any_of(event.rank ? unranked_by_node : by_node, [&](const auto& entry) {
      return (entry.first.empty() || event.node.empty() || entry.first == event.node) &&
             entry.second.one_may_precede(event);
    });
  }
};

// A victim aborts or exits with a status, but it does not end in these ways.
bool is_sudden_death(const Event& event) {
  return event.meaning == Meaning::exited && !event.was_told_to_end &&
         std::ranges::count(std::array{SIGKILL, SIGSEGV, SIGBUS, SIGFPE, SIGILL}, event.signal) > 0;
}

// Lower is surer, where the order of the lines is not known.
std::optional<int> grade_as_first_cause(const Event& event, const Complaints& complaints) {
  if (event.meaning == Meaning::node_failed) return event.node.empty() ? 6 : 0;
  if (complaints.long_waits.one_precedes(event) || complaints.had_complained(event)) return std::nullopt;
  const bool is_anonymous = !event.rank && event.node.empty();
  // A program may catch one of these, log it, and live on until something else stops it.
  const bool was_fatal = event.is_fatal || event.pid || (!complaints.of_network && !complaints.has_complained(event));
  switch (event.meaning) {
    case Meaning::gpu_failed:
      return 1;
    case Meaning::out_of_memory:
      return was_fatal ? std::optional(is_anonymous ? 5 : 2) : std::nullopt;
    case Meaning::misconfigured:
      return 3;
    case Meaning::raised:
      return event.is_fatal && !complaints.has_complained(event) ? std::optional(3) : std::nullopt;
    default:
      return is_sudden_death(event) && !complaints.has_complained(event) ? std::optional(4) : std::nullopt;
  }
}

std::string what_befell(const Event& event) {
  if (!event.note.empty()) return std::string(event.note);
  if (!event.exception.empty()) return "raised " + event.exception;
  if (event.signal == 0) return "exited with an error";
  return fmt::format("was ended by signal {} ({})", event.signal, strsignal(event.signal));
}

bool is_alike(const Event& one, const Event& other) {
  return one.meaning == other.meaning && one.note == other.note && one.exception == other.exception &&
         one.signal == other.signal;
}

Reading exit_reading(const Events& culprits, const Event& how, const Complaints& complaints) {
  const bool is_programs_own = how.meaning != Meaning::exited;
  Reading reading{.cause = JobCause::rank_exited,
                  .summary = fmt::format("{} {}.", name_writers(culprits), what_befell(how)),
                  .remedy = is_programs_own ? Remedy::mend_job : Remedy::exclude_if_repeated,
                  .evidence = culprits,
                  .at_fault = culprits};
  reading.evidence.insert(reading.evidence.begin(), &how);
  if (how.meaning == Meaning::gpu_failed) reading.remedy = Remedy::exclude;
  if (how.meaning == Meaning::exited && how.signal == SIGKILL)
    reading.summary += " The kernel does that when a node runs out of memory.";
  if (!complaints.all.empty()) reading.summary += " The other ranks' errors follow from it.";
  if (is_programs_own) reading.summary += " The network is not the cause.";
  return reading;
}

Reading lost_node_reading(const Events& events) {
  Reading reading{.cause = JobCause::rank_exited, .remedy = Remedy::exclude, .evidence = events, .at_fault = events};
  reading.summary = fmt::format("{} vanished: {}. It crashed, or lost its management network.",
                                events.front()->node.empty() ? "A node" : events.front()->node, events.front()->note);
  return reading;
}

// Ranks that have finished all that they began, while others wait in a later collective.
Events ranks_behind(const JobLog& log, const std::set<std::int64_t>& timed_out, const Event*& waiter) {
  Events idle;
  std::set<std::int64_t> waiting;
  for (const Event* event : log.events_of({Meaning::progress})) {
    if (!event->rank || !event->enqueued || !event->completed) continue;
    if (event->enqueued <= event->completed) {
      idle.push_back(event);
    } else if (waiting.insert(*event->rank).second && (waiter == nullptr || event->completed < waiter->completed)) {
      waiter = event;
    }
  }
  // Sequence numbers start at 1, and -1 stands for none.
  std::erase_if(idle, [&](const Event* event) {
    return waiter == nullptr || timed_out.contains(event->rank.value_or(0)) ||
           waiting.contains(event->rank.value_or(0)) ||
           std::max(event->enqueued.value_or(0), std::int64_t{0}) >
               std::max(waiter->completed.value_or(0), std::int64_t{0});
  });
  // If most are idle, the few may just as well have called a collective that they should not have.
  return idle.size() <= waiting.size() ? idle : Events{};
}

// The one rank that did not time out, unless the log may just lack the lines of some ranks.
std::optional<std::int64_t> rank_without_timeout(const JobLog& log, const std::set<std::int64_t>& timed_out) {
  const std::int64_t count = log.places().rank_count().value_or(log.places().highest_rank() + 1);
  if (timed_out.size() < 2 || std::ssize(timed_out) != count - 1 || *timed_out.rbegin() >= count) return std::nullopt;
  std::int64_t missing = 0;
  while (timed_out.contains(missing)) ++missing;
  bool outlived_timeouts = false;
  for (const Event* event : log.events_of({Meaning::progress, Meaning::victim})) {
    if (event->rank != missing) continue;
    if (event->meaning == Meaning::victim || event->enqueued > event->completed) return std::nullopt;
    outlived_timeouts = true;
  }
  return outlived_timeouts || log.places().rank_count() ? std::optional(missing) : std::nullopt;
}

}  // namespace

std::optional<Reading> first_own_failure(const JobLog& log) {
  const Complaints complaints(log);
  std::vector<std::pair<int, const Event*>> graded;
  for (const Event& event : log.events()) {
    if (const auto grade = grade_as_first_cause(event, complaints)) graded.emplace_back(*grade, &event);
  }
  if (graded.empty()) return std::nullopt;
  const auto surest = std::ranges::min(graded, {}, [](const auto& entry) { return entry.first; });
  const Event* first = surest.second;
  // Slurm takes minutes to give up on a node, so its line comes late.
  for (const auto& [grade, event] : graded) {
    if (surest.first != 0 && grade <= 4 && event->precedes(*first)) first = event;
  }
  Events culprits;
  const Event* how = first;
  for (const auto& [grade, event] : graded) {
    if (is_alike(*event, *first)) culprits.push_back(event);
    const bool may_be_the_same = event->node.empty() || first->node.empty() || event->node == first->node;
    if (is_sudden_death(*first) && first->signal == SIGKILL && event->meaning == Meaning::out_of_memory &&
        may_be_the_same)
      how = event;
  }
  if (first->meaning == Meaning::node_failed) return lost_node_reading(culprits);
  if (first->meaning != Meaning::misconfigured) {
    // A rank that raised is often seen to exit too, and that line has its node.
    Reading reading = exit_reading(culprits, *how, complaints);
    for (const Event* exit : log.events_of({Meaning::exited})) {
      if (first->rank && exit->rank == first->rank) reading.evidence.push_back(exit);
    }
    return reading;
  }
  Reading reading{.cause = JobCause::configuration,
                  .summary = fmt::format("The job is set up wrongly: {}.", first->note),
                  .remedy = Remedy::mend_job,
                  .evidence = {first}};
  const Events plugins = log.events_of({Meaning::plugin_missing});
  if (!plugins.empty() && first->note.find("plugin") != std::string_view::npos)
    reading.evidence.push_back(plugins.front());
  return reading;
}

std::optional<Reading> stuck_rank(const JobLog& log) {
  const Events timeouts = log.events_of({Meaning::timed_out});
  std::set<std::int64_t> timed_out;
  for (const Event* event : timeouts) {
    if (event->rank) timed_out.insert(*event->rank);
  }
  const Event* waiter = nullptr;
  Reading reading{.cause = JobCause::rank_stuck, .remedy = Remedy::exclude_if_repeated};
  reading.evidence = ranks_behind(log, timed_out, waiter);
  std::string what = "never began the collective in which the others timed out";
  for (const Event* event : reading.evidence) reading.ranks.insert(event->rank.value_or(0));
  if (reading.ranks.empty()) {
    const std::optional<std::int64_t> silent = rank_without_timeout(log, timed_out);
    if (!silent) return std::nullopt;
    reading.ranks = {*silent};
    what = "alone did not time out, so the others were waiting for it";
  }
  if (waiter != nullptr) reading.evidence.push_back(waiter);
  if (!timeouts.empty()) reading.evidence.push_back(timeouts.front());
  std::set<std::string> nodes;
  for (const std::int64_t rank : reading.ranks) nodes.insert(log.places().node_of_rank(rank));
  reading.summary = fmt::format("{} {}. Look at what it was doing: loading data, saving, or waiting for its GPU.",
                                name_culprits(reading.ranks, nodes), what);
  return reading;
}

std::optional<Reading> unexplained_exit(const JobLog& log) {
  const Complaints complaints(log);
  if (const Events lost = log.events_of({Meaning::daemon_lost}); !lost.empty() && complaints.all.empty())
    return lost_node_reading({lost.front()});
  Events exits = log.events_of({Meaning::exited});
  std::erase_if(exits, [](const Event* exit) { return exit->was_told_to_end; });
  // Only a file's first exit can be the first of all.
  Events firsts;
  std::set<std::string> nodes;
  for (const Event* exit : exits) {
    nodes.insert(exit->node);
    if (firsts.empty() || firsts.back()->file != exit->file) firsts.push_back(exit);
  }
  std::erase_if(firsts, [&](const Event* exit) { return complaints.long_waits.one_precedes(*exit); });
  const Event* exception = nullptr;
  for (const Event* raised : log.events_of({Meaning::raised})) {
    if (!complaints.has_complained(*raised) && exception == nullptr &&
        std::ranges::any_of(firsts, [&](const Event* exit) { return raised->precedes(*exit); }))
      exception = raised;
  }
  std::erase_if(firsts, [&](const Event* exit) { return complaints.may_have_complained(*exit); });
  // Without victims, exits on several nodes have a cause that they share.
  if (firsts.size() == 1 &&
      (!complaints.all.empty() || (nodes.size() == 1 && !nodes.contains("")) || exits.size() == 1)) {
    Events culprits = firsts;
    if (complaints.all.empty()) culprits = exits;
    return exit_reading(culprits, exception != nullptr ? *exception : *firsts.front(), complaints);
  }
  if (exception == nullptr) return std::nullopt;
  return exit_reading({exception}, *exception, complaints);
}

}  // namespace rdma_probe::explain
