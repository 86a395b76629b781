#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace rdma_probe::explain {

// What a message tells of whoever wrote it, or of the rank or node that it names.
enum class Meaning : std::uint8_t {
  place,    // where a rank, task or address is, and no more
  wrapper,  // a launcher inside the task passes on a failure
  // The lines of one entry in torchrun's summary, and the heading of its first failure.
  summary_root,
  summary_host,
  summary_rank,
  summary_exit,
  // A process's own trouble.
  raised,
  out_of_memory,
  killed_for_memory,
  gpu_failed,
  misconfigured,
  plugin_missing,  // harmless, unless the plugin was asked for
  // What launchers saw.
  exited,
  node_failed,
  daemon_lost,
  ended,  // what exits after this was told to
  // What any failure of another rank, or of the network, can bring about.
  victim,
  timed_out,
  progress,
  // The network's own signs.
  unreachable,
  unreachable_peer,  // the next line of that message
  link_dropped,
  link_errors,
  link_unanswered,
};

// A form is the text of a message, in which
//   {name}  is a field of `Message`: a number, or a word without blanks,
//   *       is any text,
//   $       is the end of the line, and
//   |       starts a part that may come later in the line.
// The first run of plain text is what the log is searched for. Of the forms that share it, the first to fit counts.
struct Pattern {
  Meaning meaning;
  std::string_view form;
  std::string_view note = {};  // in our own words
};

std::span<const Pattern> patterns();

}  // namespace rdma_probe::explain
