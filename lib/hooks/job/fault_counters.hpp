#pragma once

#include "job/job.hpp"
#include "job/settings.hpp"

namespace rdma_probe::job {

// Keeps in the job's folder the error and retry counters of the node's RDMA ports and other interfaces, and how often
// their links have dropped.
void save_fault_counters(const JobSettings& settings, const Job& job);
// A warning for each port on which some have risen since. Nothing if none were saved.
void log_risen_counters(const JobSettings& settings, JobId job);
// One line for the job's own output, on the links that have since dropped, counted errors or gone unanswered. It is
// empty if there are none, or if the job has been told just that. explain/patterns.cpp reads it back.
std::string take_link_news(const Path& job_folder);

}  // namespace rdma_probe::job
