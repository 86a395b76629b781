#pragma once

#include "base/error.hpp"
#include "model/timeline.hpp"

namespace rdma_probe {
inline namespace model {

enum class Verdict : std::uint8_t { healthy, faulty, untested };
RDMA_PROBE_ENUM_NAMES(Verdict, "healthy", "faulty", "untested")

constexpr ExitStatus exit_status_of(Verdict verdict) {
  if (verdict == Verdict::healthy) return ExitStatus::healthy;
  return verdict == Verdict::faulty ? ExitStatus::fault : ExitStatus::untested;
}

enum class FindingKind : std::uint8_t { nic, node, link, rail, network_switch, fabric, path };
RDMA_PROBE_ENUM_NAMES(FindingKind, "nic", "node", "link", "rail", "switch", "fabric", "path")

enum class Direction : std::uint8_t { send, receive, both };
RDMA_PROBE_ENUM_NAMES(Direction, "send", "receive", "both")

enum class Cause : std::uint8_t {
  shortfall,  // the part is to blame for poor results; a finding has the symptom in its place
  absent,     // a node took no part; a finding has the absence's code
  not_run,    // a measurement could not be made; a finding has the kind of failure
  slow,
  lossy,
  high_latency,
  unreachable,
  broken,
  unconfirmed,
  busy,
  limited,
  transient,
  congested,
  corrupt,
  isolated,
  partly_reachable,
  held_back,
  below_line_rate,
  uneven_rails,
  slow_gpu_path,
  broken_gpu_path,
  small_mtu,
  misconfigured,
  interrupted,
  unknown_device,
  no_device,
  no_rdma_device,
  port_down,
  no_address,
  unusable,
  missing,
  no_peer,
  degraded_pcie,
  narrow_gpu_link,
  odd_rate,
  odd_mtu,
  differs,
  no_gpudirect,
  other_partition,
  degraded_bond,
  flapping,
  often_down,
  intermittent,
  error_bursts,
  starved,
  not_lossless,
  bootstrap_unreachable,
  rdma_unused,
  slow_collective,
  nccl_untested,
};

struct CauseTraits {
  Cause cause;
  std::string_view code;  // public and stable; causes that a user treats alike share one
  // Set if, as a fault of a NIC or a node, it takes a repair there. It is short, for the reason of a drain.
  std::string_view drain_word;
  bool of_events = false;  // it follows from the timeline, or from counts of such events
};
inline constexpr auto cause_traits = std::to_array<CauseTraits>({
    {.cause = Cause::shortfall, .code = "shortfall"},
    {.cause = Cause::absent, .code = "absent"},
    {.cause = Cause::not_run, .code = "not-run"},
    {.cause = Cause::slow, .code = "slow", .drain_word = "slow"},
    {.cause = Cause::lossy, .code = "lossy", .drain_word = "lossy"},
    {.cause = Cause::high_latency, .code = "high-latency", .drain_word = "late"},
    {.cause = Cause::unreachable, .code = "unreachable", .drain_word = "dead"},
    {.cause = Cause::broken, .code = "broken", .drain_word = "broken"},
    {.cause = Cause::unconfirmed, .code = "unconfirmed"},
    {.cause = Cause::busy, .code = "busy"},
    {.cause = Cause::limited, .code = "limited"},
    {.cause = Cause::transient, .code = "transient"},
    {.cause = Cause::congested, .code = "congested"},
    {.cause = Cause::corrupt, .code = "corrupt", .drain_word = "corrupt"},
    {.cause = Cause::isolated, .code = "isolated"},
    {.cause = Cause::partly_reachable, .code = "partly-reachable"},
    {.cause = Cause::held_back, .code = "held-back"},
    {.cause = Cause::below_line_rate, .code = "below-line-rate"},
    {.cause = Cause::uneven_rails, .code = "uneven-rails"},
    {.cause = Cause::slow_gpu_path, .code = "slow-gpu-path"},
    {.cause = Cause::broken_gpu_path, .code = "broken-gpu-path", .drain_word = "gpu"},
    {.cause = Cause::small_mtu, .code = "small-mtu"},
    {.cause = Cause::misconfigured, .code = "misconfigured"},
    {.cause = Cause::interrupted, .code = "interrupted"},
    {.cause = Cause::unknown_device, .code = "unknown-device"},
    {.cause = Cause::no_device, .code = "no-device"},
    {.cause = Cause::no_rdma_device, .code = "no-rdma-device"},
    {.cause = Cause::port_down, .code = "port-down", .drain_word = "down"},
    {.cause = Cause::no_address, .code = "no-address"},
    {.cause = Cause::unusable, .code = "unusable"},
    {.cause = Cause::missing, .code = "missing", .drain_word = "gone"},
    {.cause = Cause::no_peer, .code = "no-peer"},
    {.cause = Cause::degraded_pcie, .code = "degraded-pcie"},
    {.cause = Cause::narrow_gpu_link, .code = "degraded-pcie"},
    {.cause = Cause::odd_rate, .code = "odd-rate", .drain_word = "rate"},
    {.cause = Cause::odd_mtu, .code = "odd-mtu"},
    {.cause = Cause::differs, .code = "differs"},
    {.cause = Cause::no_gpudirect, .code = "no-gpudirect", .drain_word = "no-gdr"},
    {.cause = Cause::other_partition, .code = "misconfigured"},
    {.cause = Cause::degraded_bond, .code = "degraded-bond", .drain_word = "bond"},
    {.cause = Cause::flapping, .code = "flapping", .drain_word = "flaps", .of_events = true},
    {.cause = Cause::often_down, .code = "flapping", .drain_word = "flaps", .of_events = true},
    {.cause = Cause::intermittent, .code = "intermittent", .drain_word = "stalls", .of_events = true},
    {.cause = Cause::error_bursts, .code = "intermittent", .drain_word = "stalls", .of_events = true},
    {.cause = Cause::starved, .code = "starved", .of_events = true},
    {.cause = Cause::not_lossless, .code = "lossy", .drain_word = "lossy", .of_events = true},
    {.cause = Cause::bootstrap_unreachable, .code = "bootstrap-unreachable"},
    {.cause = Cause::rdma_unused, .code = "rdma-unused"},
    {.cause = Cause::slow_collective, .code = "slow-collective", .drain_word = "slow"},
    {.cause = Cause::nccl_untested, .code = "nccl-untested"},
});

constexpr auto enum_names(Cause) {
  std::array<std::string_view, cause_traits.size()> codes;
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = cause_traits[i].code;
  return codes;
}
static_assert(has_a_row_for_each(cause_traits, &CauseTraits::cause));
constexpr const CauseTraits& traits_of(Cause cause) { return cause_traits[static_cast<std::size_t>(cause)]; }

// A confirmed fault, or among the warnings a doubt.
struct Finding {
  Open<FindingKind> kind;
  Open<Cause> code;
  std::optional<std::string> node;
  std::optional<std::string> device;
  std::optional<int> port;
  std::optional<Direction> direction;
  std::optional<PortName> peer;  // the other end of a link
  std::optional<std::string> switch_name;
  std::string reason;                 // a sentence on what is wrong, then those that show it
  std::vector<std::string> evidence;  // corroborating facts, a sentence each
  std::optional<int> switch_port;     // of a NIC, on the switch `switch_name`
  std::optional<std::string> switch_port_name;
  std::optional<std::string> nodes;              // a host list of those whose traffic crosses a path
  std::optional<std::vector<std::string>> hops;  // the addresses of a path's bad cable, as far as traces showed them
  std::optional<double> at_s;  // of a fault that came and went: its longest spell, from the start of the traffic
  std::optional<double> for_s;
  std::optional<std::string> interface;     // on which NCCL would start
  std::optional<std::uint32_t> collective;  // the one of the run that shows it
  std::optional<std::string> setting;       // that differs
  std::optional<std::string> value;
  std::optional<std::string> usual_value;
  std::optional<std::string> usual_nodes;
  std::optional<std::string> at;  // `at_s` in UTC
  std::optional<std::string> next_step;
  RDMA_PROBE_FIELDS(kind, code, node, device, port, direction, peer, switch_name, switch_port, switch_port_name, nodes,
                    hops, at_s, at, for_s, interface, collective, setting, value, usual_value, usual_nodes, reason,
                    evidence, next_step)
};

}  // namespace model
}  // namespace rdma_probe
