#include "watch/peak_meter.hpp"

#include <fmt/format.h>

#include <mutex>
#include <thread>

#include <utility>
#include "base/text.hpp"
#include "node/counters.hpp"

namespace rdma_probe::watch {
namespace {

constexpr Duration reading_interval = 10ms;

struct ByteFiles {
  Path folder;
  std::vector<std::string> names;

  std::optional<std::array<std::uint64_t, 2>> read() const {
    node::CounterValues values;
    for (const std::string& name : names) {
      const auto value = parse_number<std::uint64_t>(read_attribute(folder / name).value_or(""));
      if (!value || node::counter_is_stuck(name, *value)) return std::nullopt;
      values[name] = *value;
    }
    values = node::with_data_in_bytes(std::move(values));
    const auto sent = node::bytes_sent(values);
    const auto received = node::bytes_received(values);
    return sent && received ? std::optional(std::array{*sent, *received}) : std::nullopt;
  }
};

// To read all of a card's counters takes tens of milliseconds.
std::optional<ByteFiles> byte_files_of(const Nic& nic, const Path& sysroot) {
  const Path port = sysroot / "sys/class/infiniband" / nic.name / fmt::format("ports/{}", nic.port);
  std::vector folders{port / "counters", port / "hw_counters"};
  // Soft-RoCE counts no bytes itself.
  if (!nic.is_rdma() || nic.software)
    folders = {sysroot / "sys/class/net" / (nic.is_rdma() ? nic.netdev : nic.name) / "statistics"};
  for (const Path& folder : folders) {
    ByteFiles files{folder, list_folder(folder)};
    std::erase_if(files.names, [](const std::string& name) {
      const node::CounterValues alone = node::with_data_in_bytes({{name, 0}});
      return !node::bytes_sent(alone) && !node::bytes_received(alone);
    });
    if (files.read()) return files;
  }
  return std::nullopt;
}

}  // namespace

void PeakFinder::add(Clock::time_point began, Clock::time_point ended, std::array<std::uint64_t, 2> bytes) {
  if (!readings_.empty())
    peak_.longest_gap_s = std::max(peak_.longest_gap_s, to_seconds(ended - readings_.back().began));
  readings_.push_back({began, bytes});
  while (readings_.size() > 1 && ended - readings_[1].began >= peak_span) readings_.pop_front();
  const ByteReading& first = readings_.front();
  if (ended - first.began < peak_span) return;
  for (std::size_t direction = 0; direction < bytes.size(); ++direction) {
    const std::uint64_t moved = bytes.at(direction) - std::min(bytes.at(direction), first.bytes.at(direction));
    const double gbps = static_cast<double>(moved) * 8 / 1e9 / to_seconds(ended - first.began + cache_lifespan_);
    double& peak_gbps = direction == 0 ? peak_.send_gbps : peak_.receive_gbps;
    peak_gbps = std::max(peak_gbps, gbps);
  }
}

Peak PeakFinder::take(Clock::time_point now) {
  const Duration silence = readings_.empty() ? peak_span : now - readings_.back().began;
  peak_.longest_gap_s = std::max(peak_.longest_gap_s, to_seconds(silence));
  return std::exchange(peak_, {});
}

struct PeakMeter::Shared {
  std::mutex mutex;
  PeakFinder finder;
};

PeakMeter::PeakMeter(const Nic& nic, const Path& sysroot) {
  const std::optional<ByteFiles> files = byte_files_of(nic, sysroot);
  if (!files) return;
  const node::CounterSnapshot all = node::read_counters(nic, sysroot);
  const Duration lifespan = files->folder.filename() == "hw_counters" ? all.lifespan : Duration::zero();
  if (std::max(lifespan, all.byte_refresh) > peak_span / 5) return;
  shared_ = std::make_shared<Shared>();
  shared_->finder = PeakFinder(lifespan);
  std::thread([files = *files, weak = std::weak_ptr(shared_)] {
    for (;; std::this_thread::sleep_for(reading_interval)) {
      const Clock::time_point began = Clock::now();
      const auto bytes = files.read();
      const Clock::time_point ended = Clock::now();
      const auto shared = weak.lock();
      if (!shared) return;
      const std::lock_guard lock(shared->mutex);
      if (bytes) shared->finder.add(began, ended, *bytes);
    }
  }).detach();
}

std::optional<Peak> PeakMeter::take() {
  if (!shared_) return std::nullopt;
  const std::lock_guard lock(shared_->mutex);
  return shared_->finder.take(Clock::now());
}

}  // namespace rdma_probe::watch
