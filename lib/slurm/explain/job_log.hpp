#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "base/files.hpp"
#include "explain/places.hpp"

namespace rdma_probe::explain {

struct Quote {
  std::string file;
  std::uint64_t line = 0;
  std::string text;
  RDMA_PROBE_FIELDS(file, line, text)
};

// A message that bears on the cause.
struct Event {
  Meaning meaning = Meaning::victim;
  std::string_view note;
  std::size_t file = 0;
  std::uint64_t line = 0;
  std::string text;
  std::vector<Quote> other_lines;  // of a message that has several
  Number rank, task, pid;
  std::string node;
  std::string device;
  std::string peer;       // as plain_address() gives it
  std::string peer_nic;   // a GID or LID
  std::string exception;  // the name of its type
  bool is_fatal = false;  // its form shows that nothing caught it
  int signal = 0;         // that ended the process
  bool was_told_to_end = false;
  Number enqueued, completed;  // collectives of the default process group

  // Lines of different files have no known order.
  bool precedes(const Event& other) const { return file == other.file && line < other.line; }
};

// What a job's logs say. Of each process only the first message of each kind is kept, so its size goes by the number
// of ranks and not by the length of the logs.
class JobLog {
 public:
  // Gives false for a file without content. Throws UsageError.
  bool read(const Path& path);
  // For text that is already in memory: whole lines of the file that was begun last.
  void begin_file(const std::string& name);
  void read_block(std::string_view text);
  // Fills in the events' ranks and nodes, once every file is read.
  void settle(std::vector<std::string> job_nodes);

  Places& places() { return places_; }
  const Places& places() const { return places_; }
  const std::deque<Event>& events() const { return events_; }
  std::vector<const Event*> events_of(std::initializer_list<Meaning> meanings) const;
  Quote quote(const Event& event) const { return {files_[event.file], event.line, event.text}; }

 private:
  // The entry of torchrun's summary that is being read. Those of several nodes can be mixed line by line, unless srun
  // labels them, and then none is believed.
  struct SummaryEntry {
    std::uint64_t last_line = 0;
    int unfinished = 0;
    bool is_mixed = false;
    bool is_root = false;
    std::string node;
    Number rank, local_rank;
    std::vector<Quote> lines;
  };
  struct FileState {
    std::uint64_t line = 1;
    bool has_exit = false;
    bool was_ended = false;
    std::map<Number, SummaryEntry> summaries;  // by task
    std::unordered_set<std::int64_t> closed_pids;
    std::unordered_set<std::int64_t> exited_tasks;
    std::unordered_map<std::uint64_t, std::vector<Event*>> by_writer;
  };

  void read_line(std::vector<Message>& messages);
  void read_message(const Message& message);
  void read_summary(const Message& message);
  void read_list(const Message& message);
  Event event_of(const Message& message) const;
  void keep_first(const Message& message);

  std::vector<std::string> files_;
  FileState file_;
  std::deque<Event> events_;
  Places places_;
};

}  // namespace rdma_probe::explain
