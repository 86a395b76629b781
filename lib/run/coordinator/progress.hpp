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

  // `text` is called only when the line is due.
  template <class Text>
  void show(const Text& text) {
    if (on_terminal_ && next_.expired()) print(text());
  }
  void clear();

 private:
  void print(std::string_view text);

  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  Deadline next_{1500ms};
  bool shown_ = false;
};

}  // namespace rdma_probe::coordinator
