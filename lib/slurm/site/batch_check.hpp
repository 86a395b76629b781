#pragma once

#include "options/settings.hpp"

namespace rdma_probe::site {

struct BatchCheck {
  options::RunSettings settings;
  std::vector<std::string> probe_arguments;  // that give those settings
  bool unasked = false;                      // by the site's min_nodes
};

// Probes the job that this process is in, and tells the plugin whether its script starts, and on which nodes.
void check_batch_job(const BatchCheck& check);

}  // namespace rdma_probe::site
