#include "agent/task.hpp"

#include <ctime>
#include <thread>

#include "bench/end.hpp"
#include "node/counters.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::agent {
namespace {

// Below this a core's distance from the NIC shows in the figure; above it only the buffer's does.
constexpr std::uint64_t core_sensitive_bytes = 4096;
constexpr Duration default_counter_lifespan = 10ms;

Duration kernel_tick() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  return Duration(resolution.tv_nsec);
}

// Traffic on the port while we send none. One quiet spell clears it, since our last measurement may still be draining.
std::optional<double> foreign_traffic_gbps(const Nic& nic) {
  constexpr int max_spells = 16;
  const double notable_gbps = std::max(0.001, 0.02 * nic.rate_gbps.value_or(0));
  double least_gbps = std::numeric_limits<double>::max();
  node::CounterSnapshot before = node::read_counters(nic);
  for (int spell = 0; spell < max_spells && least_gbps >= notable_gbps; ++spell) {
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(std::max<Duration>(3 * before.lifespan, 50ms));
    node::CounterSnapshot after = node::read_counters(nic);
    const node::CounterValues moved = node::counter_deltas(before, after);
    const std::uint64_t bytes = std::max(node::bytes_sent(moved).value_or(0), node::bytes_received(moved).value_or(0));
    least_gbps = std::min(least_gbps, static_cast<double>(bytes) * 8 / to_seconds(Clock::now() - start) / 1e9);
    before = std::move(after);
  }
  return least_gbps >= notable_gbps ? std::optional(least_gbps) : std::nullopt;
}

class TaskRun {
 public:
  TaskRun(const protocol::Task& task, LocalNode& node, transport::Rendezvous& rendezvous, Outcome& outcome)
      : task_(task),
        node_(node),
        rendezvous_(rendezvous),
        outcome_(outcome),
        facts_(task.side == Side::client ? outcome.client : outcome.server),
        entry_(node.inventory().nics.at(task.nic)),
        bench_(node.settings().bench),
        reach_only_(task.purpose == Purpose::reach) {}

  void run() {
    const std::optional<GpuChoice> gpu = choose_gpu();
    const Test test = reach_only_ ? Test::send_lat : task_.test;
    const std::uint64_t size_bytes = reach_only_ ? 8 : task_.size_bytes;
    const std::uint32_t lanes = reach_only_ ? 1 : task_.qps;
    // Registering GPU memory can succeed where the NIC cannot reach it, so both ends prove the path first.
    const bool verify = !reach_only_ && (bench_.verify || on_gpu_path());
    const auto region = node_.region(task_.nic, task_.side, gpu, bench::area_bytes_needed(size_bytes, verify));
    const bool polls = !reach_only_ && (task_.side == Side::client || bench_.server_is_busy(test));
    const auto seat = polls ? node_.cores().bind_thread(nic().numa_node) : nullptr;
    if (!reach_only_) note_placement(*region, seat.get(), polls);
    if (gpu) note_gpu(*gpu, *region);
    if (task_.purpose == Purpose::retest) facts_.foreign_gbps = foreign_traffic_gbps(nic());
    if (!reach_only_) counters_before_ = node::read_counters(nic());
    counters_opened_at_ = Clock::now();
    const transport::LinkSpec spec{
        bench_.link,   nic(),       nic().addresses.at(task_.address),
        task_.side,    test,        lanes,
        size_bytes,    reach_only_, bench::patience_for(bench_, size_bytes, lanes, reach_only_),
        outcome_.notes};
    bench::BenchSettings settings = bench_;
    settings.bidirectional = settings.bidirectional && !reach_only_;
    settings.brisk = brisk();
    bench::run_end(
        {settings, spec, node_.device(task_.nic), *region, rendezvous_, verify, task_.shares_core, outcome_});
  }

  void close_counters() {
    if (!counters_before_) return;
    // A peer that has ended has already waited out its own cache, which by default is as long as ours.
    const Duration waited = rendezvous_.peer_ended() ? default_counter_lifespan : Duration::zero();
    const Duration lifespan = std::min<Duration>(counters_before_->lifespan, 1s);
    Duration wait = lifespan - waited;
    // Only another program's read, just before the traffic ended, can have made the cache last longer than this.
    if (brisk()) wait = std::min(wait, counters_opened_at_ + lifespan + kernel_tick() - Clock::now());
    std::this_thread::sleep_for(wait);
    facts_.counters.merge(node::counter_deltas(*counters_before_, node::read_counters(nic())));
  }

 private:
  const Nic& nic() const { return entry_.nic; }
  bool brisk() const { return bench_.brisk && task_.purpose != Purpose::retest; }
  const protocol::MemoryChoice& memory() const {
    return task_.side == Side::client ? node_.settings().client_memory : node_.settings().server_memory;
  }
  bool on_gpu_path() const {
    return node_.settings().uses_gpu() && !reach_only_ && task_.purpose != Purpose::host_baseline;
  }

  std::optional<GpuChoice> choose_gpu() const {
    if (!on_gpu_path() || !memory().gpu) return std::nullopt;
    if (nic().is_rdma()) return node_.gpu_for(task_.nic, memory());
    throw transport::MeasurementError(FailureKind::unsupported, "TCP cannot use GPU memory; drop the memory option");
  }

  void note_placement(const transport::Region& region, const CorePool::Seat* seat, bool polls) {
    facts_.buffer_numa_node = region.memory().numa_node();
    if (seat != nullptr) facts_.cpu = seat->cpu;
    if (polls && seat == nullptr) outcome_.notes.emplace_back("the measuring thread could not be bound to a core");
    const auto is_remote = [&](std::optional<int> numa_node) {
      return numa_node && nic().numa_node && numa_node != nic().numa_node;
    };
    if (is_remote(facts_.buffer_numa_node)) {
      facts_.limit = Limit::remote_numa;
      outcome_.notes.emplace_back(
          "the step has no memory on the NIC's NUMA node; add --exclusive, and drop --mem-bind");
    }
    if (seat == nullptr || !is_remote(seat->numa_node)) return;
    if (is_latency(task_.test) || task_.size_bytes < core_sensitive_bytes) facts_.limit = Limit::remote_numa;
    outcome_.notes.emplace_back(
        "the step has no free core on the NIC's NUMA node; raise -c, or use --exclusive without a task count");
  }

  void note_gpu(const GpuChoice& gpu, const transport::Region& region) {
    facts_.gpu = GpuUse{gpu.pci, region.method(), std::string(name_of(gpu.distance))};
    if (!entry_.gpu_distance || gpu.distance <= *entry_.gpu_distance) return;
    facts_.limit = Limit::remote_gpu;
    outcome_.notes.emplace_back(memory().cuda_ordinal
                                    ? "the chosen GPU is not the NIC's nearest; --rdma-memory=cuda picks that one"
                                    : node_.why_gpu_is_missing());
  }

  const protocol::Task& task_;
  LocalNode& node_;
  transport::Rendezvous& rendezvous_;
  Outcome& outcome_;
  EndFacts& facts_;
  const InventoryNic& entry_;
  const bench::BenchSettings& bench_;
  bool reach_only_;
  std::optional<node::CounterSnapshot> counters_before_;
  Clock::time_point counters_opened_at_;
};

}  // namespace

Outcome perform_task(const protocol::Task& task, LocalNode& node, transport::Rendezvous& rendezvous) {
  Outcome outcome;
  std::optional<TaskRun> run;
  try {
    run.emplace(task, node, rendezvous, outcome).run();
  } catch (const transport::MeasurementError& error) {
    const bool one_end = error.kind() == FailureKind::setup || error.kind() == FailureKind::unsupported;
    outcome.failure = {error.kind(), one_end ? std::optional(task.side) : std::nullopt, error.what()};
  } catch (const std::exception& error) {
    outcome.failure = {FailureKind::setup, task.side, error.what()};
  }
  if (run) run->close_counters();
  return outcome;
}

}  // namespace rdma_probe::agent
