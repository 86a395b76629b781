#pragma once

#include "model/policy.hpp"
#include "model/settings.hpp"
#include "options/options.hpp"
#include "protocol/agent_settings.hpp"
#include "protocol/gate.hpp"

namespace rdma_probe::options {

// The options, checked and typed.
struct RunSettings {
  PlanSettings plan;
  Policy policy;
  protocol::AgentSettings agent;
  std::vector<Path> outputs;
  std::optional<Path> fabric_map;
  protocol::GatePolicy gate;
  bool on_fail_is_sites = false;  // from the configuration file
  std::uint32_t spares = 0;
  std::uint32_t max_requeues = 3;
  Duration start_timeout = 300s;
  std::string memory = "host";
  std::map<std::string, std::string> given;  // the options that were set, as text
  std::vector<std::string> notes;
};

// Throws UsageError with the place of the wrong value and the valid choices. An empty `mode` is the default one.
RunSettings make_settings(const Options& options, std::string_view mode);
// From options that were kept as text, by name. `origin` starts the messages.
PlanSettings plan_settings_from(const std::map<std::string, std::string>& texts, const std::string& origin);
// A line for each entry of the [probe] and [judge] tables that a run would refuse.
std::vector<std::string> probe_config_problems(const std::vector<ConfigEntry>& entries);

}  // namespace rdma_probe::options
