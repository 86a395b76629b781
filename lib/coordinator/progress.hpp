#pragma once

#include <unistd.h>

#include <string_view>

#include "base/deadline.hpp"

namespace rdma_probe::coordinator {

// One line on a terminal, rewritten in place, for a run that takes a while. Nothing when stderr is redirected.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(std::string_view what, std::size_t done, std::size_t total);
  void clear();

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  Deadline next_{1500ms};
  bool shown_ = false;
};

}  // namespace rdma_probe::coordinator
