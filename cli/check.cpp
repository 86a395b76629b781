#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/machine_options.hpp"
#include "cli/node_documents.hpp"
#include "job/state.hpp"
#include "job/trust.hpp"
#include "node/fabric.hpp"
#include "node/host_support.hpp"

namespace rdma_probe::commands {
namespace {

struct CheckRequest {
  node::HealthExpectations expected;
  std::optional<std::uint64_t> memlock_bytes;  // the greatest value stands for unlimited
  std::optional<std::uint64_t> tolerated_errors;
  std::vector<std::string> ignored_counters;
  Duration hold{};
  std::optional<std::string> state_file;
  bool no_counters = false;
};

// Under `srun --label` a line has only a task's number, which is easily taken for a node's.
std::string node_name() { return printable(environment_value("SLURMD_NODENAME").value_or(local_host_name())); }

void print_own_note(std::string_view text) { print_note(fmt::format("on {}: {}", node_name(), text)); }

template <class Number>
void number_option(cli::CommandLine& line, const std::string& name, std::optional<Number>& value,
                   const std::string& help) {
  const auto take = [&value, name](const std::string& text) {
    value = parse_number<Number>(text);
    if (!value || text.starts_with('-'))
      throw UsageError("{} takes a number that is not negative, not '{}'", name, text);
  };
  line.option(name, take, "N", help);
}

void add_check_options(cli::CommandLine& line, CheckRequest& request) {
  node::HealthExpectations& expected = request.expected;
  number_option(line, "--ports", expected.ports, "At least this many ports are active and meet the other expectations");
  number_option(line, "--rate-gbps", expected.rate_gbps, "Active ports run at this rate or more");
  line.flag("--full-pcie", expected.full_pcie, "PCIe links are as fast and wide as the cards can do");
  number_option(line, "--pcie-gtps", expected.pcie_gtps, "PCIe links have this speed or more: 16 is generation 4");
  number_option(line, "--pcie-width", expected.pcie_width, "PCIe links have this many lanes or more");
  const auto take_memlock = [&request](const std::string& text) {
    request.memlock_bytes = to_lower(text) == "unlimited" ? UINT64_MAX : parse_size_bytes(text);
  };
  line.option("--memlock", take_memlock, "SIZE", "The limit on locked memory is this or more: 4G, unlimited");
  number_option(line, "--tolerate-errors", request.tolerated_errors,
                "An error counter may rise this far between runs (default: an hourly rate for each)");
  line.option(
      "--ignore-counters", [&request](const std::string& list) { request.ignored_counters = split(list, ","); }, "LIST",
      "Error counters that may rise");
  line.option(
      "--hold", [&request](const std::string& text) { request.hold = parse_duration(text); }, "TIME",
      "Keep failing for this long after too many errors: 30m, 1h (default: 0)");
  line.flag("--no-counters", request.no_counters, "Do not look at counters, and keep no state");
  line.option("--state", request.state_file, "FILE",
              "Where to keep counters between runs (default: check.json in state_dir)");
}

// A mistake in the configuration file must not drain the node.
Path default_state_file() {
  const Path file = config_path();
  std::error_code unknown;
  const auto unsafe = geteuid() == 0 && exists(file, unknown) ? job::why_untrusted(file) : std::nullopt;
  const SalvagedConfig config =
      unsafe ? SalvagedConfig{{}, "the configuration is passed over: " + *unsafe} : read_or_salvage_config(file);
  if (config.problem) print_own_note(*config.problem);
  std::vector<std::string> ignored;
  const job::JobSettings settings = job::job_settings(config.entries, ignored);
  mkdir(settings.state_dir.c_str(), 0755);
  return settings.state_dir / "check.json";
}

CheckState earlier_state(const Path& file, const std::string& boot, bool chosen_by_user) {
  std::error_code unknown;
  if (!exists(file, unknown) || file_size(file, unknown) == 0) return {};
  try {
    CheckState state = read_json_file<CheckState>(file, std::size_t{4} << 20);
    if (state.schema == check_state_schema) return state.boot == boot ? std::move(state) : CheckState{};
  } catch (const UsageError& error) {
    print_own_note(error.what());
  }
  if (chosen_by_user)
    throw UsageError("{} is not a state file of this check; remove it, or give --state another", file.string());
  return {};
}

// Those of this run and those still held. Every run notes its own in `last_faults`, so that one without --hold cannot
// hide a rise from one with it.
std::vector<node::HealthFault> counter_faults(const CheckRequest& request, const Nic& port,
                                              const node::CounterValues& errors, CheckState& state) {
  const double now_s = to_seconds(Clock::now().time_since_epoch());
  const std::string name = node::port_name(port);
  const node::CounterValues before = std::exchange(state.errors[name], errors);
  // Errors while a port is down say nothing new.
  if (!port.active()) state.errors.erase(name);
  ErrorBacklog& backlog = state.backlogs.try_emplace(name, ErrorBacklog{now_s}).first->second;
  const Duration since_last_run = from_seconds(std::max(0.0, now_s - std::exchange(backlog.at_s, now_s)));
  std::map<std::string, CounterFault>& last_faults = state.faults[name];
  std::vector<node::HealthFault> faults;
  for (const auto& [counter, value] : errors) {
    if (std::ranges::count(request.ignored_counters, counter) > 0) continue;
    // A counter that is new, or has been reset, has not risen.
    const std::uint64_t earlier = before.contains(counter) ? std::min(before.at(counter), value) : value;
    const node::ErrorRise rise{counter, value - earlier, since_last_run};
    const auto fault = request.tolerated_errors ? node::errors_over(port, rise, *request.tolerated_errors)
                                                : node::excess_errors(port, rise, backlog.counts[counter]);
    if (fault) last_faults[counter] = {*fault, now_s};
    const auto last = last_faults.find(counter);
    if (last != last_faults.end() && (fault || now_s - last->second.at_s < to_seconds(request.hold))) {
      faults.push_back(last->second.fault);
    }
  }
  return faults;
}

void check_error_counters(const CheckRequest& request, const std::vector<Nic>& ports, const Path& sysroot,
                          node::NodeModel& model, CheckDocument& result) {
  const Path file = request.state_file ? Path(*request.state_file) : default_state_file();
  const std::string boot = sysroot.string() + " " + job::current_boot_id(sysroot);
  // Ports that another --dev covers keep their entries.
  CheckState state = earlier_state(file, boot, request.state_file.has_value());
  state.schema = check_state_schema;
  state.boot = boot;
  const auto snapshots = node::read_all_counters(ports, sysroot, node::patient_port_limit);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const std::string name = node::port_name(ports[i]);
    const auto& snapshot = snapshots[i];
    if (!snapshot) {
      model.unreadable.push_back(fmt::format("the counters of {} did not answer", name));
      continue;
    }
    const node::CounterValues errors = node::own_error_counters(*snapshot);
    for (auto& fault : counter_faults(request, ports[i], errors, state)) result.faults.push_back(std::move(fault));
    for (const auto& [counter, value] : errors) {
      if (ports[i].active() && node::counter_is_stuck(counter, value) &&
          std::ranges::count(request.ignored_counters, counter) == 0)
        result.stuck_counters.push_back({ports[i].name, ports[i].port, counter});
    }
  }
  try {
    write_file_atomically(file, json_text(state), {.durable = false});
  } catch (const Error& error) {
    print_own_note(fmt::format(
        "the next run cannot tell whether counters rose: {}; give --state a file that you may write", error.what()));
  }
}

// The errors may be years old, so they are no fault, but new ones cannot be seen.
std::string blind_spots(const std::vector<StuckCounter>& stuck) {
  if (stuck.empty()) return "";
  const StuckCounter& first = stuck.front();
  return fmt::format("; blind to {} of {}:{}{}, stuck at the maximum until 'perfquery -R' resets it", first.counter,
                     printable(first.device), first.port,
                     stuck.size() > 1 ? fmt::format(" and {} more", stuck.size() - 1) : "");
}

CheckDocument find_faults(const CheckRequest& request, const node::PortSelection& selection, const node::Source& source,
                          node::NodeModel& model) {
  CheckDocument result{.faults = node::unmet_expectations(selection, request.expected)};
  std::vector<node::HealthFault>& faults = result.faults;
  if (request.expected.full_pcie && !selection.named) {
    for (auto& fault : node::narrow_gpu_links(model.gpus)) faults.push_back(std::move(fault));
  }
  if (!request.no_counters && source.has_sysroot() && !selection.ports.empty())
    check_error_counters(request, selection.ports, source.sysroot, model, result);
  const auto limit = node::memlock_limits().soft_bytes;
  if (limit && limit < request.memlock_bytes) {
    const auto wanted = request.memlock_bytes == UINT64_MAX ? std::nullopt : request.memlock_bytes;
    faults.push_back(
        {"memlock",
         {},
         {},
         fmt::format("memlock is {}, not {}", node::describe_memlock(limit), node::describe_memlock(wanted))});
  }
  return result;
}

ExitStatus check_node(const CheckRequest& request, const MachineOptions& options) {
  node::NodeModel model = options.read_ports();
  const node::PortSelection selection = options.select_fabric(model);
  CheckDocument result = find_faults(request, selection, options.source(), model);
  const auto active =
      std::count_if(selection.ports.begin(), selection.ports.end(), [](const Nic& nic) { return nic.active(); });
  // What could not be read may be the only reason why an expectation about ports seems unmet.
  const bool all_read = model.unreadable.empty();
  if (!all_read)
    std::erase_if(result.faults,
                  [](const node::HealthFault& fault) { return fault.code != "errors" && fault.code != "memlock"; });
  const ExitStatus status = !result.faults.empty() ? ExitStatus::fault
                            : all_read             ? ExitStatus::healthy
                                                   : ExitStatus::untested;
  if (status == ExitStatus::untested) {
    result = {.verdict = "untested", .reason = printable(model.unreadable.front())};
  } else if (status == ExitStatus::fault) {
    result.verdict = "faulty";
    result.reason = node::drain_reason(result.faults);
  } else {
    result.verdict = "healthy";
    result.reason = selection.ports.empty() ? "no RDMA ports"
                                            : fmt::format("{} of {} ports active", active, selection.ports.size());
    result.reason += blind_spots(result.stuck_counters);
  }
  // A file from lstopo may describe any machine.
  const std::optional<Path> xml = options.source().xml;
  if (!xml) result.node = node_name();
  const std::string place = xml ? "in " + printable(xml->string()) : "on " + node_name();
  fmt::print(
      "{}", options.json() ? json_text(result) : fmt::format("RDMA {} {}: {}\n", result.verdict, place, result.reason));
  return status;
}

}  // namespace

ExitStatus check_command(const cli::Arguments& arguments) {
  cli::CommandLine line(
      "rdma-probe check",
      "A passive health check. It fails on an expectation given here, or a port's own errors that come too "
      "often, and prints one line for the drain reason.");
  MachineOptions options(line);
  options.add_dev(line, "These ports are there and active");
  CheckRequest request;
  add_check_options(line, request);
  line.parse(arguments);

  try {
    return check_node(request, options);
  } catch (const UsageError& error) {
    throw UsageError("on {}: {}", node_name(), error.what());
  } catch (const Error& error) {
    throw Error("on {}: {}", node_name(), error.what());
  }
}

}  // namespace rdma_probe::commands
