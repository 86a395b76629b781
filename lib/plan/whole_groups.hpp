#pragma once

#include "plan/series.hpp"

namespace rdma_probe::plan {

// Catches what a comparison between links cannot: a whole group of NICs under the line rate or the user's bound.
// A few of its best links are measured alone. If they do well, the yardstick is raised; if not, that is the finding.
void judge_whole_groups(RunState& run, Series& series);

}  // namespace rdma_probe::plan
