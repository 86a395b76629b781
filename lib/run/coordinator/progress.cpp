#include "coordinator/progress.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

namespace rdma_probe::coordinator {

void Progress::print(std::string_view text) {
  next_ = Deadline(200ms);
  shown_ = true;
  const double elapsed_s = to_seconds(Clock::now() - start_);
  std::fputs(fmt::format("\rrdma-probe: {}, {:.0f} s\x1b[K", text, elapsed_s).c_str(), stderr);
}

void Progress::clear() {
  if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace rdma_probe::coordinator
