#include "patrol/drains.hpp"

#include <ctime>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "job/root_files.hpp"
#include "job/test_requests.hpp"
#include "node/selection.hpp"
#include "patrol/waiting.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr std::string_view record_schema = "rdma-probe-patrol/1";
constexpr std::string_view resumable_suffix = "(rdma-probe patrol)";
constexpr std::string_view stays_out_suffix = "(rdma-probe patrol: third time in a week, stays out)";
constexpr std::int64_t hour_s = 3600;
constexpr std::int64_t week_s = hour_s * 24 * 7;
constexpr std::size_t shown_characters = 20;

// Empty for a code that drains no node.
std::string_view drain_word(const Finding& finding) {
  return traits_of(finding.code.known().value_or(Cause::unconfirmed)).drain_word;
}

struct StoredDrains {
  std::string schema;
  std::map<std::string, std::vector<std::int64_t>> drained_at_s;
  std::map<std::string, std::string> fenced_reasons;
  NodeStates nodes;
  std::int64_t whole_pass_at_s = 0;
  std::map<std::string, std::vector<std::int64_t>> requested_at_s;
  RDMA_PROBE_FIELDS(schema, drained_at_s, fenced_reasons, nodes, whole_pass_at_s, requested_at_s)
};

void forget_older(std::map<std::string, std::vector<std::int64_t>>& times, std::int64_t age_s) {
  for (auto& entry : times)
    std::erase_if(entry.second, [&](std::int64_t at_s) { return at_s < std::time(nullptr) - age_s; });
  std::erase_if(times, [](const auto& entry) { return entry.second.empty(); });
}

// FNV-1a, which unlike std::hash is the same in every build.
std::uint32_t short_digest(std::string_view text) {
  std::uint32_t digest = 2166136261;
  for (const unsigned char byte : text) digest = (digest ^ byte) * 16777619;
  return digest;
}

}  // namespace

bool is_of_one_node(const Finding& finding) {
  return (finding.kind == FindingKind::nic || finding.kind == FindingKind::node) && finding.node;
}

std::string faulty_part(const Finding& finding) {
  if (finding.device) return node::device_label(*finding.device, finding.port.value_or(1));
  return finding.collective ? std::string(nccl_part) : "NICs";
}

bool warrants_drain(const Finding& finding) { return is_of_one_node(finding) && !drain_word(finding).empty(); }

std::string drain_reason(const Finding& finding, const std::string& prefix, bool stays_out) {
  const std::string nic = faulty_part(finding);
  const std::string_view code = finding.code.name();
  const bool fits = nic.size() + 1 + code.size() <= shown_characters;
  return printable(fmt::format("{}{} {} {}", prefix, nic, fits ? code : drain_word(finding),
                               stays_out ? stays_out_suffix : resumable_suffix));
}

bool is_patrols_drain(const std::string& reason) { return may_resume(reason) || reason.ends_with(stays_out_suffix); }

bool was_found_by_nccl(const std::string& reason) {
  return reason.find(fmt::format("{} ", nccl_part)) != std::string::npos;
}

bool may_resume(const std::string& reason) { return reason.ends_with(resumable_suffix); }

DrainRecord::DrainRecord(const Path& folder, Duration longest_wait) : file_(folder / "patrol.json") {
  std::optional<Descriptor> lock;
  const auto takes_lock = [&] {
    try {
      job::make_trusted_folder(folder);
      lock = job::lock_file(folder / "patrol.lock", Deadline(0s));
    } catch (const Error& error) {
      throw UsageError("cannot keep the patrol's record: {}; or choose another folder with --state-dir", error.what());
    }
    return lock.has_value();
  };
  wait_until(takes_lock, longest_wait);
  if (!lock) throw Error("another patrol is at work, so this one does nothing");
  lock_ = std::move(*lock);
  patrol_name_ =
      fmt::format("{}{:08x}", job::patrol_job_prefix, short_digest(local_host_name() + canonical(folder).string()));
  if (job::path_present(file_)) load();
}

void DrainRecord::load() {
  try {
    auto stored = read_json_file<StoredDrains>(file_, std::size_t{16} << 20);
    if (stored.schema != record_schema) throw UsageError("{} is not a {} file", file_.string(), record_schema);
    drains_ = std::move(stored.drained_at_s);
    fenced_reasons_ = std::move(stored.fenced_reasons);
    nodes = std::move(stored.nodes);
    whole_pass_at_s = stored.whole_pass_at_s;
    requested_at_s = std::move(stored.requested_at_s);
  } catch (const UsageError& error) {
    throw UsageError("{}; remove the file to forget the week's drains and the nodes' states", error.what());
  }
  forget_older(drains_, week_s);
  forget_older(requested_at_s, hour_s);
}

void DrainRecord::save() const try {
  const StoredDrains stored{
      std::string(record_schema), drains_, fenced_reasons_, nodes, whole_pass_at_s, requested_at_s};
  write_file_atomically(file_, json_text(stored), {.mode = 0644});
} catch (const Error& error) {
  throw UsageError("{}; make room there, or choose another folder with --state-dir", error.what());
}

std::size_t DrainRecord::drains_this_week(const std::string& node) const {
  return drains_.contains(node) ? drains_.at(node).size() : 0;
}

void DrainRecord::add_drains(const Nodes& drained) {
  for (const std::string& node : drained) drains_[node].push_back(std::time(nullptr));
  if (!drained.empty()) save();
}

std::optional<std::string> DrainRecord::fenced_reason(const std::string& node) const {
  return fenced_reasons_.contains(node) ? std::optional(fenced_reasons_.at(node)) : std::nullopt;
}

void DrainRecord::set_fenced_reasons(std::map<std::string, std::string> reasons) {
  if (std::exchange(fenced_reasons_, std::move(reasons)) != fenced_reasons_) save();
}

}  // namespace rdma_probe::patrol
