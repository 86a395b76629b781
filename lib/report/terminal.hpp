#pragma once

#include <string>

#include "report/report.hpp"

namespace rdma_probe::report {

enum class Detail : std::uint8_t {
  screen,  // a large run is summarised, and long lists are cut short
  all,     // every result, finding and note
};

// Plain text of about 120 columns, ending with the verdict.
std::string render_terminal(const Report& report, Detail detail = Detail::screen);

}  // namespace rdma_probe::report
