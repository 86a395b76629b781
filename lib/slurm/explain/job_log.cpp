#include "explain/job_log.hpp"

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "explain/log_file.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::size_t most_peers_of_a_process = 4;
constexpr std::uint64_t longest_gap_in_a_summary = 40;

std::uint64_t count_lines(std::string_view text) {
  std::uint64_t count = 0;
  for (std::size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) ++count;
  return count;
}

std::uint64_t writer_key(const Message& message, Meaning meaning) {
  std::uint64_t key = std::hash<std::string_view>()(message.host);
  for (const Number part :
       {message.rank, message.task, message.pid, Number(static_cast<int>(meaning)), Number(message.in_default_group)})
    key = (key ^ part.value_or(-1)) * 0x100000001B3;
  return key;
}

// srun gives the first word of strsignal(), torchrun a negative status, and a shell 128 more than the signal.
int signal_in(const Message& message) {
  constexpr std::pair<std::string_view, int> words[] = {
      {"Killed", SIGKILL}, {"Segmentation", SIGSEGV}, {"Bus", SIGBUS},         {"Floating", SIGFPE},
      {"Illegal", SIGILL}, {"Aborted", SIGABRT},      {"Terminated", SIGTERM}, {"Interrupt", SIGINT}};
  for (const auto& [word, signal] : words) {
    if (message.signal == word) return signal;
  }
  const std::int64_t status = message.status.value_or(0);
  const std::int64_t signal = message.signal_number.value_or(status < 0 ? -status : status - 128);
  return signal > 0 && signal < NSIG ? static_cast<int>(signal) : 0;
}

std::vector<std::string> names_in(const std::string& list) {
  try {
    return expand_hostlist(list);
  } catch (const UsageError&) {
    return {};  // the line was cut
  }
}

}  // namespace

Event JobLog::event_of(const Message& message) const {
  Event event{.meaning = message.pattern->meaning,
              .note = message.pattern->note,
              .file = files_.size() - 1,
              .line = file_.line,
              .text = std::string(trim(message.quote)),
              .rank = message.rank,
              .task = message.task,
              .pid = message.pid,
              .node = plain_address(message.host),
              .device = std::string(message.device),
              .peer = plain_address(message.peer),
              .peer_nic = plain_address(message.peer_gid),
              .is_fatal = message.opens_line,
              .signal = signal_in(message)};
  if (event.meaning == Meaning::killed_for_memory) {
    event.meaning = Meaning::out_of_memory;
    event.is_fatal = true;
  }
  // PyTorch puts the rank before a traceback only when the exception ends the process.
  if (event.meaning == Meaning::raised) event.is_fatal = message.rank.has_value();
  if (event.meaning == Meaning::raised && event.note.empty()) {
    const std::string_view from_type = message.quote.substr(message.type.data() - message.quote.data());
    event.exception = from_type.substr(0, from_type.find(':'));
  }
  if (event.meaning == Meaning::progress && message.in_default_group) {
    event.enqueued = message.enqueued;
    event.completed = message.completed;
  }
  event.was_told_to_end = event.signal == SIGTERM || event.signal == SIGINT;
  return event;
}

void JobLog::keep_first(const Message& message) {
  const Meaning meaning = message.pattern->meaning;
  std::vector<Event*>& kept = file_.by_writer[writer_key(message, meaning)];
  // Of the exceptions that come before an exit, the last is the one that nothing caught.
  if (meaning == Meaning::raised && !kept.empty() && !file_.has_exit) *kept.front() = event_of(message);
  if (kept.size() == most_peers_of_a_process) return;
  // UCX names the peer only in its next line.
  const bool peer_may_follow =
      meaning == Meaning::unreachable && message.peer.empty() && !kept.empty() && !kept.back()->other_lines.empty();
  if (!kept.empty() && !peer_may_follow) {
    if (message.peer.empty() && message.device.empty()) return;
    const std::string peer = plain_address(message.peer);
    if (std::ranges::any_of(kept, [&](const Event* old) { return old->peer == peer && old->device == message.device; }))
      return;
  }
  kept.push_back(&events_.emplace_back(event_of(message)));
}

void JobLog::read_summary(const Message& message) {
  const auto was_reported = [&](Number pid) {
    const auto first = events_.end() - std::min<std::size_t>(events_.size(), longest_gap_in_a_summary);
    return std::any_of(first, events_.end(), [&](const Event& event) { return event.pid == pid; });
  };
  places_.note_launcher();
  SummaryEntry& entry = file_.summaries[message.task];
  if (file_.line - entry.last_line > longest_gap_in_a_summary) entry = {};
  entry.last_line = file_.line;
  const Meaning meaning = message.pattern->meaning;
  // The line with the signal stands in for that with the status, if that one was cut.
  if (message.signal_number && (entry.unfinished != 1 || !entry.rank || entry.is_mixed || was_reported(message.pid)))
    return;
  if (meaning == Meaning::summary_root) {
    entry.is_root = true;
  } else if (meaning == Meaning::summary_host) {
    entry.is_mixed |= ++entry.unfinished > 1;
    entry.node = plain_address(message.host);
  } else if (meaning == Meaning::summary_rank) {
    entry.is_mixed |= entry.rank.has_value();
    entry.rank = message.rank;
    entry.local_rank = message.local_rank;
  }
  if (meaning != Meaning::summary_exit) {
    if (meaning != Meaning::summary_root && !entry.is_mixed)
      entry.lines.push_back({files_.back(), file_.line, std::string(trim(message.quote))});
    return;
  }
  Event& exit = events_.emplace_back(event_of(message));
  exit.meaning = Meaning::exited;
  exit.was_told_to_end |= !entry.is_root && file_.closed_pids.contains(message.pid.value_or(0));

  file_.has_exit = true;
  if (!entry.is_mixed) {
    exit.node = entry.node;
    exit.rank = entry.rank;
    exit.other_lines = std::move(entry.lines);
    if (entry.rank) places_.learn_rank(*entry.rank, entry.node, entry.local_rank, message.pid);
  }
  if (--entry.unfinished <= 0) entry = {};
}

// Slurm's lists of nodes and tasks.
void JobLog::read_list(const Message& message) {
  const std::vector<std::string> nodes = names_in(std::string(message.hosts));
  Event event = event_of(message);
  if (message.tasks.empty()) {
    for (const std::string& node : nodes) events_.emplace_back(event).node = plain_address(node);
    return;
  }
  const std::vector<std::string> tasks = names_in(fmt::format("[{}]", message.tasks));
  if (nodes.size() == 1) event.node = plain_address(nodes.front());
  event.was_told_to_end |= file_.was_ended && event.meaning == Meaning::exited;
  file_.has_exit = true;
  for (const std::string& task : tasks) {
    event.task = parse_number<std::int32_t>(task);
    if (event.task && !event.node.empty()) places_.learn_task(*event.task, event.node);
    if (!event.was_told_to_end && file_.exited_tasks.insert(event.task.value_or(0)).second) events_.push_back(event);
  }
}

void JobLog::read_message(const Message& message) {
  const Meaning meaning = message.pattern->meaning;
  if (meaning != Meaning::summary_rank) places_.learn(message);
  if (!message.hosts.empty()) return read_list(message);
  switch (meaning) {
    case Meaning::place:
      return;
    case Meaning::wrapper:
      places_.note_launcher();
      if (message.pid) file_.closed_pids.insert(*message.pid);
      return;
    case Meaning::summary_root:
    case Meaning::summary_host:
    case Meaning::summary_rank:
    case Meaning::summary_exit:
      return read_summary(message);
    case Meaning::unreachable_peer:
      for (Event* event : file_.by_writer[writer_key(message, Meaning::unreachable)]) {
        if (!event->peer_nic.empty() || message.host.empty()) continue;
        const bool has_lid = message.peer_gid.empty() && message.peer_lid > 0;
        event->peer_nic = has_lid ? lid_address(message.peer_lid.value_or(0)) : plain_address(message.peer_gid);
        event->other_lines = {{files_.back(), file_.line, std::string(trim(message.quote))}};
      }
      return;
    case Meaning::exited:
    case Meaning::daemon_lost:
      places_.note_launcher();
      file_.has_exit = true;
      if (file_.was_ended) return;
      break;
    case Meaning::raised:
      if (file_.was_ended) return;
      break;
    case Meaning::ended:
      file_.was_ended = true;
      break;
    default:
      break;
  }
  keep_first(message);
}

// An exception whose text has a pattern of its own is what that pattern says.
void JobLog::read_line(std::vector<Message>& messages) {
  const auto is_exception = [](const Message& message) {
    return message.pattern->meaning == Meaning::raised && message.pattern->note.empty();
  };
  const bool is_raised = std::ranges::any_of(
      messages, [&](const Message& message) { return message.opens_line && message.type.data() != nullptr; });
  if (!is_raised || !std::ranges::all_of(messages, is_exception)) std::erase_if(messages, is_exception);
  for (Message& message : messages) {
    if (is_exception(message) && !message.opens_line) continue;
    message.opens_line = is_raised;
    read_message(message);
  }
}

void JobLog::begin_file(const std::string& name) {
  files_.push_back(name);
  file_ = {};
}

void JobLog::read_block(std::string_view text) {
  std::size_t counted = 0;
  find_messages(text, [&](std::size_t at, std::vector<Message>& messages) {
    file_.line += count_lines(text.substr(counted, at - counted));
    counted = at;
    read_line(messages);
  });
  file_.line += count_lines(text.substr(counted));
}

bool JobLog::read(const Path& path) {
  begin_file(path.string());
  bool has_content = false;
  read_log_blocks(path, [&](std::string_view text) {
    has_content = has_content || !trim(text).empty();
    read_block(text);
  });
  return has_content;
}

void JobLog::settle(std::vector<std::string> job_nodes) {
  file_ = {};
  for (std::string& node : job_nodes) node = plain_address(node);
  places_.settle(std::move(job_nodes));
  for (Event& event : events_) {
    if (!event.rank && event.pid) event.rank = places_.rank_of_process(event.node, *event.pid);
    if (!event.rank && event.task) event.rank = places_.rank_of_task(*event.task);
    if (event.node.empty() && event.task) event.node = places_.node_of_task(*event.task);
    if (event.node.empty() && event.rank) event.node = places_.node_of_rank(*event.rank);
  }
}

std::vector<const Event*> JobLog::events_of(std::initializer_list<Meaning> meanings) const {
  std::vector<const Event*> found;
  for (const Event& event : events_) {
    if (std::ranges::count(meanings, event.meaning) > 0) found.push_back(&event);
  }
  return found;
}

}  // namespace rdma_probe::explain
