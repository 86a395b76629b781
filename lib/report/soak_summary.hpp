#pragma once

#include "base/table.hpp"
#include "report/report.hpp"

namespace rdma_probe::report {

// Each NIC over the whole soak, or with more than `max_rows` of them each rail. It has no rows in other modes.
Table soak_table(const Report& report, std::size_t max_rows);
// "at 5.2 s for 1.0 s, gpu01 mlx5_0 -> gpu02 mlx5_0 stalled".
std::string event_sentence(const Event& event);

}  // namespace rdma_probe::report
