#include "nodeconf/gres_check.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "nodeconf/device_files.hpp"
#include "nodeconf/gpu_detection.hpp"
#include "nodeconf/gres_request.hpp"

namespace rdma_probe::nodeconf {
namespace {

// slurmd takes records until it has `count`, cuts the last one short, and makes up any rest as one without a file.
void take_records(GresRecords& listed, GresRecord wanted, GresRecords& taken) {
  for (auto record = listed.begin(); record != listed.end() && wanted.count > 0;) {
    if (wanted.type && to_lower(record->type.value_or("")) != to_lower(*wanted.type)) {
      ++record;
      continue;
    }
    GresRecord& kept = taken.emplace_back(std::move(*record));
    record = listed.erase(record);
    if (!wanted.type) kept.type.reset();
    kept.count = std::min(kept.count, wanted.count);
    if (!kept.one_device && kept.files.size() > kept.count) kept.files.resize(kept.count);
    wanted.count -= kept.count;
  }
  if (wanted.count > 0) taken.push_back(std::move(wanted));
}

GresRecords requested_records(const GresRequest& request, GresRecords listed, const std::string& place) {
  GresRecords taken;
  const auto take = [&](const std::optional<std::string>& type, std::uint64_t count) {
    take_records(listed, {place, to_lower(request.name), request.name, type, count}, taken);
  };
  if (request.types.empty()) take(std::nullopt, request.count);
  for (const auto& [type, count] : request.types) take(type, count);
  return taken;
}

// slurmd loads it for a resource's first line, unless that is CountOnly.
bool has_plugin(const std::string& name, const GresRecords& listed) {
  return (name == "gpu" || name == "nic" || is_gpu_share(name)) && (listed.empty() || !listed.front().count_only);
}

void check_repeated_files(const GresRecords& records, ConfigCheck& check) {
  std::set<std::string> seen;
  for (const GresRecord& record : records) {
    for (const std::string& file : record.own_files()) {
      if (seen.insert(file).second) continue;
      return check.fault(record.place, "{} is listed twice for {}, so slurmd would not start", file, record.name);
    }
  }
}

// Each file gets an equal part of a line's count, and a file that is not an offered GPU's gets none.
std::uint64_t reported_shares(const GresRecords& shares, const GresRecords& gpus) {
  const auto is_offered = [&](const std::string& file) {
    return std::any_of(gpus.begin(), gpus.end(), [&](const GresRecord& gpu) {
      return gpu.one_device || std::find(gpu.files.begin(), gpu.files.end(), file) != gpu.files.end();
    });
  };
  if (gpus.empty()) return 0;
  if (shares.size() == 1 && shares.front().files.empty()) return shares.front().count;
  std::uint64_t count = 0;
  for (const GresRecord& share : shares) {
    if (share.files.empty()) continue;
    count += share.count / share.files.size() * std::count_if(share.files.begin(), share.files.end(), is_offered);
  }
  return count;
}

// One node's Gres=, held against its gres.conf and its hardware.
class GresCheck {
 public:
  GresCheck(const CheckedNode& node, const SlurmLine& line, NodeGresConf conf, SocketLayout layout, ConfigCheck& check)
      : node_(node), line_(line), conf_(std::move(conf)), layout_(layout), check_(check) {}

  // Shares of GPUs must come after "gpu".
  void resource(const std::string& name, bool gpus_are_shared) {
    const GresRequest request = requested_gres(line_, name, check_);
    const GresRecords listed = records_named(conf_, name, check_);
    GresRecords records = requested_records(request, listed, line_.place);
    if (name == "gpu") {
      if (!has_plugin(name, listed)) conf_.autodetect = "off";
      if (conf_.autodetect == "oneapi" || conf_.autodetect == "nrt") return pass_over_detection(request);
      records = gpus_ = reported_gpus(std::move(records), gpus_are_shared);
      check_gpu_count(request);
    }
    const SlurmVersion version = node_.rules.assumed_version();
    if (has_plugin(name, listed) || version >= SlurmVersion{23, 2}) check_repeated_files(records, check_);
    check_name_spelling(name, records);
    if (is_gpu_share(name)) return check_shares(request, records);
    check_type_spelling(request, records);
    const bool placed_for_shares = name == "gpu" && gpus_are_shared && version >= SlurmVersion{23, 11};
    if (placed_for_shares || has_topology(records)) check_cores_and_links(records, layout_, version, check_);
  }

 private:
  std::string gres() const { return "Gres=" + line_.find("Gres").value_or(""); }

  void pass_over_detection(const GresRequest& request) {
    check_.note(line_.place, "the GPUs that AutoDetect={} finds are not checked", conf_.autodetect);
    gpus_ = {{.count = request.count, .one_device = true}};
  }

  GresRecords reported_gpus(GresRecords records, bool shared) {
    if (conf_.autodetect == "off") {
      std::erase_if(records, [](const GresRecord& record) { return record.files.empty(); });
      return shared ? one_record_each(records, 1) : records;
    }
    if (!records.empty() && (conf_.autodetect == "nvml" || conf_.autodetect == "rsmi")) {
      check_.note(line_.place, "AutoDetect={} is taken to work; 'slurmd -G' shows whether this Slurm has its plugin",
                  conf_.autodetect);
    }
    return detected_gpus(node_.model, conf_.autodetect, records, check_);
  }

  void check_gpu_count(const GresRequest& request) {
    const std::uint64_t present = working_gpu_count(node_.model);
    if (request.count < present) {
      check_.note(line_.place, "the node offers {} of this machine's {} GPUs", request.count, present);
    } else if (request.count > present) {
      // Slurm counts files, and does not look behind them.
      const bool refused = !check_.faults.empty() || count_of(gpus_) < request.count;
      (refused ? check_.faults : check_.notes)
          .push_back(fmt::format("{}: {} asks for {} GPUs, and this machine has {}", line_.place, gres(), request.count,
                                 present));
      return;
    }
    if (request.types.empty()) require_gpus(request.count, "", count_of(gpus_));
    for (const auto& [type, count] : request.types) {
      GresRecords alike = gpus_;
      std::erase_if(alike, [lower = to_lower(type)](auto& gpu) { return to_lower(gpu.type.value_or("")) != lower; });
      require_gpus(count, " of type " + type, count_of(alike));
    }
  }

  void require_gpus(std::uint64_t wanted, const std::string& kind, std::uint64_t found) {
    if (found >= wanted) return;
    check_.fault(line_.place, "{} asks for {} GPUs{}, and {} {}", gres(), wanted, kind,
                 conf_.autodetect == "off" ? "gres.conf has files for" : "autodetection would find", found);
  }

  void check_shares(const GresRequest& request, const GresRecords& records) {
    const std::uint64_t count = reported_shares(records, gpus_);
    if (count >= request.count) return;
    check_.fault(line_.place, "{} asks for {} of {}, and the node's GPUs would have {}", gres(), request.count,
                 request.name, count);
  }

  // slurmd matches names and types in any letter case, and slurmctld does not.
  void check_name_spelling(const std::string& name, const GresRecords& records) {
    for (const GresRecord& record : records) {
      if (record.name_as_written == name || record.count == 0) continue;
      check_.fault(record.place, "Name={} has other letter case than {} in GresTypes", record.name_as_written, name);
    }
  }

  // Before 23.11 slurmctld compares types only where it gets several records.
  void check_type_spelling(const GresRequest& request, const GresRecords& records) {
    if (records.size() < 2 && node_.rules.assumed_version() < SlurmVersion{23, 11}) return;
    if (std::all_of(records.begin(), records.end(), [](const GresRecord& one) { return one.files.empty(); })) return;
    for (const GresRecord& record : records) {
      const auto spelt_alike = [&](const auto& entry) { return entry.first == record.type; };
      if (!record.type || std::any_of(request.types.begin(), request.types.end(), spelt_alike)) continue;
      check_.fault(record.place, "Type={} has other letter case than in {}", *record.type, gres());
    }
  }

  const CheckedNode& node_;
  const SlurmLine& line_;
  NodeGresConf conf_;
  SocketLayout layout_;
  ConfigCheck& check_;
  GresRecords gpus_;
};

// GresTypes, with the shares of GPUs last. A file without the cluster's own settings is taken for a part of one.
std::vector<std::string> managed_gres(const SlurmConfig& slurm_conf, const SlurmLine& line, ConfigCheck& check) {
  auto names = split(slurm_conf.value("GresTypes").value_or(""), ",");
  const bool is_part = names.empty() && !is_whole_config(slurm_conf);
  for (const std::string& item : split(line.find("Gres").value_or(""), ",")) {
    const std::string name = item.substr(0, item.find(':'));
    if (name.ends_with(')') || std::find(names.begin(), names.end(), name) != names.end()) continue;
    check.note(line.place, "the node has Gres={0}, but GresTypes lacks {0}, so no job can ask for one", name);
    if (is_part) names.push_back(name);
  }
  std::stable_partition(names.begin(), names.end(), [](const std::string& name) { return !is_gpu_share(name); });
  return names;
}

void check_gpu_sharing(const std::vector<std::string>& names, const std::string& selection, ConfigCheck& check) {
  if (!is_gpu_share(names.back())) return;
  const char* lack = std::find(names.begin(), names.end(), "gpu") == names.end() ? "gpu"
                     : selection != "select/cons_tres"                           ? "SelectType=select/cons_tres"
                                                                                 : nullptr;
  if (lack == nullptr) return;
  check.faults.push_back(fmt::format("GresTypes has {} without {}, so Slurm would not start", names.back(), lack));
}

// A line's devices are reported one by one, and often with the same words.
void drop_repeats(ConfigCheck& check) {
  for (auto* lines : {&check.faults, &check.notes}) {
    std::set<std::string> seen;
    std::erase_if(*lines, [&](const std::string& line) { return !seen.insert(line).second; });
  }
}

}  // namespace

void check_node_gres(const CheckedNode& node, const SlurmConfig& slurm_conf, const SlurmLine& node_line,
                     const std::optional<SlurmConfig>& gres_conf, const SocketLayout& layout, ConfigCheck& check) {
  const auto names = managed_gres(slurm_conf, node_line, check);
  if (names.empty()) return;  // slurmd then does not open gres.conf
  check_gpu_sharing(names, select_type(slurm_conf, node.rules.assumed_version()), check);
  if (!gres_conf && node_line.find("Gres")) {
    check.notes.emplace_back("there is no gres.conf beside slurm.conf; GPUs need one");
    if (!slurm_conf.value("GresTypes")) return;
  }
  ConfigCheck own;
  const std::string name = node_line.find("NodeName").value_or("");
  GresCheck gres(node, node_line, read_node_gres(node, name, gres_conf.value_or(SlurmConfig{}), own), layout, own);
  for (const std::string& resource : names) gres.resource(resource, is_gpu_share(names.back()));
  drop_repeats(own);
  check.faults.insert(check.faults.end(), own.faults.begin(), own.faults.end());
  check.notes.insert(check.notes.end(), own.notes.begin(), own.notes.end());
}

void check_gres_lines(const CheckedNode& node, const SlurmConfig& gres_conf, const SocketLayout& layout,
                      ConfigCheck& check) {
  const NodeGresConf conf = read_node_gres(node, node.name, gres_conf, check);
  const SlurmVersion version = node.rules.assumed_version();
  std::set<std::string> names;
  for (const GresRecord& record : conf.records) names.insert(record.name);
  for (const std::string& name : names) {
    const GresRecords records = records_named(conf, name, check);
    if (has_plugin(name, records) || version >= SlurmVersion{23, 2}) check_repeated_files(records, check);
    // Autodetection may add GPUs that no line lists, so Links cannot be held to the number of lines.
    GresRecords placed = records;
    for (GresRecord& record : placed) record.links = conf.autodetect == "off" ? record.links : std::nullopt;
    if (!is_gpu_share(name) && has_topology(placed)) check_cores_and_links(placed, layout, version, check);
    if (name == "gpu" && conf.autodetect == "off" && records.front().files.empty()) {
      check.fault(records.front().place, "a GPU needs a File or AutoDetect, or slurmd drops it");
    }
  }
  if (!names.contains("gpu") && conf.autodetect == "off" && !node.model.gpus.empty()) {
    check.notes.push_back(fmt::format("no line lists the GPUs of {}", node.name));
  }
}

}  // namespace rdma_probe::nodeconf
