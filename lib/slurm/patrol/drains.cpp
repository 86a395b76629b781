#include "patrol/drains.hpp"

#include <ctime>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "job/root_files.hpp"
#include "node/selection.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr std::string_view record_schema = "rdma-probe-patrol/1";
constexpr std::string_view resumable_suffix = "(rdma-probe patrol)";
constexpr std::string_view stays_out_suffix = "(rdma-probe patrol: third time in a week, stays out)";
constexpr std::string_view nccl_part = "NCCL";
constexpr std::int64_t week_s = std::int64_t{7} * 24 * 3600;
constexpr std::size_t shown_characters = 20;

// Empty for a code that drains no node.
std::string_view drain_word(const Finding& finding) {
  return traits_of(finding.code.known().value_or(Cause::unconfirmed)).drain_word;
}

struct StoredDrains {
  std::string schema;
  std::map<std::string, std::vector<std::int64_t>> drained_at_s;
  std::map<std::string, std::string> fenced_reasons;
  RDMA_PROBE_FIELDS(schema, drained_at_s, fenced_reasons)
};

// FNV-1a, which unlike std::hash is the same in every build.
std::uint32_t short_digest(std::string_view text) {
  std::uint32_t digest = 2166136261;
  for (const unsigned char byte : text) digest = (digest ^ byte) * 16777619;
  return digest;
}

}  // namespace

bool warrants_drain(const Finding& finding) {
  return (finding.kind == FindingKind::nic || finding.kind == FindingKind::node) && finding.node &&
         !drain_word(finding).empty();
}

std::string drain_reason(const Finding& finding, const std::string& prefix, bool stays_out) {
  const std::string nic = finding.device       ? node::device_label(*finding.device, finding.port.value_or(1))
                          : finding.collective ? std::string(nccl_part)
                                               : "NICs";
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

DrainRecord::DrainRecord(const Path& folder) : file_(folder / "patrol.json") {
  std::optional<Descriptor> lock;
  try {
    job::make_trusted_folder(folder);
    lock = job::lock_file(folder / "patrol.lock", Deadline(0s));
  } catch (const Error& error) {
    throw UsageError("cannot keep the patrol's record: {}; or choose another folder with --state-dir", error.what());
  }
  if (!lock) throw Error("another patrol is at work, so this one does nothing");
  lock_ = std::move(*lock);
  patrol_name_ = fmt::format("rdma-probe-patrol-{:08x}", short_digest(local_host_name() + canonical(folder).string()));
  if (job::path_present(file_)) load();
}

void DrainRecord::load() {
  try {
    auto stored = read_json_file<StoredDrains>(file_, std::size_t{16} << 20);
    if (stored.schema != record_schema) throw UsageError("{} is not a {} file", file_.string(), record_schema);
    drains_ = std::move(stored.drained_at_s);
    fenced_reasons_ = std::move(stored.fenced_reasons);
  } catch (const UsageError& error) {
    throw UsageError("{}; remove the file to forget the week's drains", error.what());
  }
  for (auto& node : drains_)
    std::erase_if(node.second, [](std::int64_t at_s) { return at_s < std::time(nullptr) - week_s; });
  std::erase_if(drains_, [](const auto& node) { return node.second.empty(); });
}

void DrainRecord::save() const try {
  const StoredDrains stored{std::string(record_schema), drains_, fenced_reasons_};
  write_file_atomically(file_, json_text(stored), {.mode = 0644});
} catch (const Error& error) {
  throw UsageError("{}; make room there, or choose another folder with --state-dir", error.what());
}

std::size_t DrainRecord::drains_this_week(const std::string& node) const {
  return drains_.contains(node) ? drains_.at(node).size() : 0;
}

void DrainRecord::add_drains(const Nodes& nodes) {
  for (const std::string& node : nodes) drains_[node].push_back(std::time(nullptr));
  if (!nodes.empty()) save();
}

std::optional<std::string> DrainRecord::fenced_reason(const std::string& node) const {
  return fenced_reasons_.contains(node) ? std::optional(fenced_reasons_.at(node)) : std::nullopt;
}

void DrainRecord::set_fenced_reasons(std::map<std::string, std::string> reasons) {
  if (std::exchange(fenced_reasons_, std::move(reasons)) != fenced_reasons_) save();
}

}  // namespace rdma_probe::patrol
