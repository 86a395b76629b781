#include "agent/task.hpp"

#include <ctime>
#include <thread>

#include "agent/port_watch.hpp"
#include "bench/end.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::agent {
namespace {

// Below this a core's distance from the NIC shows in the figure; above it only the buffer's does.
constexpr std::uint64_t core_sensitive_bytes = 4096;
constexpr Duration default_counter_lifespan = 10ms;
// Two measurements that share a NIC must overlap, so each lasts much longer than their starts lie apart.
constexpr double shared_nic_duration_s = 0.7;
constexpr double loss_count_duration_s = 0.6;

Duration kernel_tick() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
  return Duration(resolution.tv_nsec);
}

class TaskRun {
 public:
  TaskRun(const protocol::Task& task, Clock::time_point arrived_at, LocalNode& node, transport::Rendezvous& rendezvous,
          Outcome& outcome)
      : task_(task),
        arrived_at_(arrived_at),
        node_(node),
        rendezvous_(rendezvous),
        outcome_(outcome),
        facts_(task.side == Side::client ? outcome.client : outcome.server),
        entry_(node.inventory().nics.at(task.nic)),
        bench_(node.settings().bench),
        sweeps_(task.sweep.flow_count > 0),
        reach_only_(task.purpose == Purpose::reach || sweeps_) {}

  void run(const std::function<void(const Samples&)>& deliver_samples) {
    const std::optional<GpuChoice> gpu = choose_gpu();
    const Test test = sweeps_ ? Test::write_bw : reach_only_ ? Test::send_lat : task_.test;
    const std::uint64_t size_bytes = sweeps_ ? default_size_bytes(test) : reach_only_ ? 8 : task_.size_bytes;
    const std::uint32_t lanes = sweeps_ ? task_.sweep.flow_count : reach_only_ ? 1 : task_.qps;
    // Registering GPU memory can succeed where the NIC cannot reach it, so both ends prove the path first.
    // A soak has done that before its flows begin.
    const bool verify = !reach_only_ && !task_.window && (bench_.verify || on_gpu_path());
    const auto region = take_region(gpu, bench::area_bytes_needed(size_bytes, verify));
    const bench::BenchSettings settings = own_settings();
    // A held measurement does this only once it is released, since another is using the core and the port until then.
    const auto take_core_and_read_counters = [&] {
      const bool polls = !reach_only_ && (task_.side == Side::client || settings.server_is_busy(test));
      if (polls) core_ = node_.cores().bind_thread(nic().numa_node);
      if (!reach_only_) note_placement(*region, core_.get(), polls);
      if (gpu) note_gpu(*gpu, region->method());
      if (wants_counters()) watch_.emplace(nic(), task_.retest && !reach_only_);
    };
    bench::Hooks hooks = make_hooks(settings, deliver_samples);
    if (task_.held) {
      hooks.when_connected = [&] {
        rendezvous_.wait_for_release();
        take_core_and_read_counters();
      };
    } else {
      take_core_and_read_counters();
    }
    outcome_.flows = task_.flows;
    const transport::LinkSpec spec{
        .settings = bench_.link,
        .nic = nic(),
        .address = nic().addresses.at(task_.address),
        .side = task_.side,
        .test = test,
        .lanes = lanes,
        .size_bytes = size_bytes,
        .reach_only = reach_only_,
        .patience = bench::patience_for(bench_, size_bytes, sweeps_ ? 1 : lanes, task_.purpose == Purpose::reach),
        .notes = outcome_.notes,
        .client_listens = task_.client_listens,
        .flows = &outcome_.flows,
        .opening_limit = sweeps_ ? std::optional(from_seconds(bench_.timeout_s)) : std::nullopt,
        .is_retest = task_.sweep.traces};
    bench::run_end({settings, spec, node_.device(task_.nic), *region, rendezvous_, verify, task_.shares_core, outcome_,
                    task_.sweep, std::move(hooks), task_.finds_leaf});
  }

  // After the traffic, however that ended.
  void close() {
    core_.reset();
    if (sampler_) sampler_->flush();
    if (!watch_) return;
    // A peer that has ended has already waited out its own cache, which by default is as long as ours.
    const Duration waited = rendezvous_.peer_ended() ? default_counter_lifespan : Duration::zero();
    const Duration lifespan = std::min<Duration>(watch_->lifespan(), 1s);
    Duration wait = lifespan - waited;
    // Only another program's read, just before the traffic ended, can have made the cache last longer than this.
    if (brisk()) wait = std::min(wait, watch_->opened_at() + lifespan + kernel_tick() - Clock::now());
    std::this_thread::sleep_for(wait);
    watch_->close(facts_);
  }

 private:
  const Nic& nic() const { return entry_.nic; }
  bool brisk() const { return (bench_.brisk || task_.quick) && !task_.retest; }

  // Reading counters is slow. A reach check does it only once the link has failed, and a brief latency test not at all.
  // Only they show what an RDMA sweep has lost.
  bool wants_counters() const {
    if (reach_only_) return task_.retest || (sweeps_ && nic().is_rdma());
    return !is_latency(task_.test) || !(brisk() || task_.window);
  }

  bench::BenchSettings own_settings() const {
    bench::BenchSettings settings = bench_;
    settings.bidirectional = (settings.bidirectional || task_.duplex) && !reach_only_;
    settings.brisk = bench_.brisk && !task_.retest;
    settings.quick = task_.quick;
    settings.retest = task_.retest;
    settings.limit_gbps = settings.bidirectional ? 0 : task_.limit_gbps;
    if (!settings.iterations && !settings.duration_s && (task_.shares_nic || task_.counts_losses))
      settings.duration_s = task_.shares_nic ? shared_nic_duration_s : loss_count_duration_s;
    if (task_.window && is_latency(task_.test)) settings.duration_s = task_.window->end_s - task_.window->start_s;
    return settings;
  }

  bench::Hooks make_hooks(const bench::BenchSettings& settings, const std::function<void(const Samples&)>& deliver) {
    bench::Hooks hooks{.takes_turns = [this] { return core_ && core_->users.load(std::memory_order_relaxed) > 1; }};
    const bool drives = !reach_only_ && (task_.side == Side::client || settings.both_ways(task_.test));
    if (const std::optional<Window>& window = task_.window) {
      hooks.window_start = arrived_at_ + from_seconds(window->start_s);
      hooks.messages_in_flight = window->messages_in_flight;
      if (drives && !is_latency(task_.test))
        sampler_.emplace(deliver, arrived_at_, arrived_at_ + from_seconds(window->end_s));
    } else if (drives && bench_.duration_s) {
      sampler_.emplace(deliver, arrived_at_);
    }
    if (sampler_) hooks.sampler = &*sampler_;
    return hooks;
  }

  protocol::MemoryChoice memory() const {
    if (task_.purpose == Purpose::gpu_path) return {.gpu = task_.side == Side::client};
    return task_.side == Side::client ? node_.settings().client_memory : node_.settings().server_memory;
  }
  bool on_gpu_path() const {
    return task_.purpose == Purpose::gpu_path || (node_.settings().uses_gpu() && task_.purpose == Purpose::measure);
  }

  std::optional<GpuChoice> choose_gpu() const {
    if (!on_gpu_path() || !memory().gpu) return std::nullopt;
    if (!nic().is_rdma())
      throw transport::MeasurementError(FailureKind::unsupported, "TCP cannot use GPU memory; drop the memory option");
    const GpuChoice gpu = node_.gpu_for(task_.nic, memory());
    // The job would not send from a farther GPU through this NIC, so such a path is not held against it.
    if (task_.purpose == Purpose::gpu_path && gpu.distance > entry_.gpu_distance)
      throw transport::MeasurementError(FailureKind::unsupported, "{}", node_.why_gpu_is_missing(memory()));
    return gpu;
  }

  std::shared_ptr<const transport::Region> take_region(const std::optional<GpuChoice>& gpu, std::size_t area_bytes) {
    try {
      return node_.region(task_.nic, task_.side, gpu, area_bytes);
    } catch (const transport::NoGpuDirect&) {
      if (gpu) note_gpu(*gpu, GpuMethod::none);
      throw;
    }
  }

  void note_placement(const transport::Region& region, const CorePool::Core* core, bool polls) {
    facts_.buffer_numa_node = region.memory().numa_node();
    if (core != nullptr) facts_.cpu = core->cpu;
    if (polls && core == nullptr) outcome_.notes.emplace_back("the measuring thread could not be bound to a core");
    const auto is_remote = [&](std::optional<int> numa_node) {
      return numa_node && nic().numa_node && numa_node != nic().numa_node;
    };
    if (is_remote(facts_.buffer_numa_node)) {
      facts_.limit = Limit::remote_numa;
      outcome_.notes.emplace_back(
          "the step has no memory on the NIC's NUMA node; add --exclusive, and drop --mem-bind");
    }
    if (core == nullptr || !is_remote(core->numa_node)) return;
    if (is_latency(task_.test) || task_.size_bytes < core_sensitive_bytes) facts_.limit = Limit::remote_numa;
    outcome_.notes.emplace_back(
        "the step has no free core on the NIC's NUMA node; raise -c, or use --exclusive without a task count");
  }

  void note_gpu(const GpuChoice& gpu, GpuMethod method) {
    facts_.gpu = GpuUse{gpu.pci, method, std::string(name_of(gpu.distance))};
    if (auto note = departure_from_job(gpu, method)) outcome_.notes.push_back(std::move(*note));
    if (!entry_.gpu_distance || gpu.distance <= *entry_.gpu_distance) return;
    facts_.limit = Limit::remote_gpu;
    outcome_.notes.emplace_back(memory().ordinal
                                    ? "the chosen GPU is not the NIC's nearest; without a number, memory picks that one"
                                    : node_.why_gpu_is_missing(memory()));
  }

  const protocol::Task& task_;
  Clock::time_point arrived_at_;
  LocalNode& node_;
  transport::Rendezvous& rendezvous_;
  Outcome& outcome_;
  EndFacts& facts_;
  const InventoryNic& entry_;
  const bench::BenchSettings& bench_;
  bool sweeps_;
  bool reach_only_;  // it gives no figure, so it needs no core of its own and only short queues
  std::shared_ptr<const CorePool::Core> core_;
  std::optional<PortWatch> watch_;
  std::optional<bench::FlowSampler> sampler_;
};

}  // namespace

Outcome perform_task(const protocol::Task& task, Clock::time_point arrived_at, LocalNode& node,
                     transport::Rendezvous& rendezvous, const std::function<void(const Samples&)>& deliver_samples) {
  Outcome outcome;
  std::optional<TaskRun> run;
  try {
    run.emplace(task, arrived_at, node, rendezvous, outcome).run(deliver_samples);
  } catch (const transport::WrongNicAnswered& error) {
    outcome.failure = Failure{error.kind(), task.side == Side::client ? Side::server : Side::client, error.what()};
  } catch (const transport::MeasurementError& error) {
    const bool one_end = error.kind() == FailureKind::setup || error.kind() == FailureKind::unsupported;
    outcome.failure = Failure{error.kind(), one_end ? std::optional(task.side) : std::nullopt, error.what()};
  } catch (const std::exception& error) {
    outcome.failure = Failure{FailureKind::setup, task.side, error.what()};
  }
  if (run) run->close();
  if (outcome.at_s) *outcome.at_s -= to_seconds(Clock::now().time_since_epoch());
  return outcome;
}

}  // namespace rdma_probe::agent
