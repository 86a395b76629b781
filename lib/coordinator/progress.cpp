#include "coordinator/progress.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

namespace rdma_probe::coordinator {

void Progress::show(std::string_view what, std::size_t done, std::size_t total) {
  if (!on_terminal_ || !next_.expired()) return;
  next_ = Deadline(200ms);
  shown_ = true;
  const double elapsed_s = to_seconds(Clock::now() - start_);
  std::fputs(fmt::format("\rrdma-probe: {}: {} of {}, {:.0f} s\x1b[K", what, done, total, elapsed_s).c_str(), stderr);
}

void Progress::clear() {
  if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace rdma_probe::coordinator
