#include "site/drains.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <ctime>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "node/selection.hpp"

namespace rdma_probe::site {
namespace {

constexpr std::string_view record_schema = "rdma-probe-patrol/1";
constexpr std::string_view resumable_suffix = "(rdma-probe patrol)";
constexpr std::string_view stays_out_suffix = "(rdma-probe patrol: third time in a week, stays out)";
constexpr std::int64_t week_s = std::int64_t{7} * 24 * 3600;
constexpr std::size_t shown_characters = 20;

// Each with a short word, for a device with a long name.
const std::map<std::string, std::string> short_codes{
    {"unreachable", "dead"},  {"broken", "broken"},   {"slow", "slow"},           {"lossy", "lossy"},
    {"high-latency", "late"}, {"corrupt", "corrupt"}, {"broken-gpu-path", "gpu"}, {"degraded-bond", "bond"},
    {"port-down", "down"},    {"missing", "gone"}};

struct StoredDrains {
  std::string schema;
  std::map<std::string, std::vector<std::int64_t>> drained_at_s;
  RDMA_PROBE_FIELDS(schema, drained_at_s)
};

}  // namespace

bool warrants_drain(const Finding& finding) {
  return (finding.kind == FindingKind::nic || finding.kind == FindingKind::node) && finding.node &&
         traits_of(finding.code.known().value_or(Cause::unconfirmed)).drains;
}

std::string drain_reason(const Finding& finding, const std::string& prefix, bool stays_out) {
  const std::string nic = finding.device ? node::device_label(*finding.device, finding.port.value_or(1)) : "NICs";
  const bool fits = nic.size() + 1 + finding.code.name().size() <= shown_characters;
  return printable(fmt::format(
      "{}{} {} {}", prefix, nic,
      fits || !short_codes.contains(finding.code.name()) ? finding.code.name() : short_codes.at(finding.code.name()),
      stays_out ? stays_out_suffix : resumable_suffix));
}

bool is_patrols_drain(const std::string& reason) { return may_resume(reason) || reason.ends_with(stays_out_suffix); }

bool may_resume(const std::string& reason) { return reason.ends_with(resumable_suffix); }

DrainRecord::DrainRecord(const Path& folder) : file_(folder / "patrol.json") {
  std::error_code reported_by_open;
  create_directories(folder, reported_by_open);
  lock_.reset(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_)
    throw_errno("cannot use {} for the patrol's record; choose another folder with --state-dir", folder.string());
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) throw Error("another patrol is at work, so this one does nothing");
  if (access(file_.c_str(), F_OK) != 0) return;
  try {
    auto stored = read_json_file<StoredDrains>(file_, std::size_t{16} << 20);
    if (stored.schema != record_schema) throw UsageError("{} is not a {} file", file_.string(), record_schema);
    drains_ = std::move(stored.drained_at_s);
  } catch (const UsageError& error) {
    throw UsageError("{}; remove the file to forget the week's drains", error.what());
  }
  for (auto& node : drains_)
    std::erase_if(node.second, [](std::int64_t at_s) { return at_s < std::time(nullptr) - week_s; });
  std::erase_if(drains_, [](const auto& node) { return node.second.empty(); });
}

std::size_t DrainRecord::drains_this_week(const std::string& node) const {
  return drains_.contains(node) ? drains_.at(node).size() : 0;
}

void DrainRecord::add_drain(const std::string& node) {
  drains_[node].push_back(std::time(nullptr));
  write_file_atomically(file_, json_text(StoredDrains{std::string(record_schema), drains_}));
}

}  // namespace rdma_probe::site
