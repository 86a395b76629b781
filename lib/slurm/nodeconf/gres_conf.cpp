#include "nodeconf/gres_conf.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "nodeconf/configured_node.hpp"
#include "nodeconf/device_files.hpp"
#include "nodeconf/gpu_detection.hpp"
#include "nodeconf/gres_request.hpp"

namespace rdma_probe::nodeconf {
namespace {

constexpr std::size_t max_node_devices = 4096;

void check_gres_keys(const SlurmLine& line, ConfigCheck& check) {
  constexpr std::string_view keys[] = {"autodetect", "count", "cpus",  "cores",         "file", "files",
                                       "flags",      "link",  "links", "multiplefiles", "name", "type"};
  const bool stands_alone = line.starts_with("AutoDetect") && line.settings.size() == 1;
  if (!stands_alone && !line.starts_with("Name") && !line.starts_with("NodeName")) {
    check.fault(line.place, "a line must start with Name or NodeName, or be only AutoDetect; slurmd would not start");
  }
  for (auto setting = line.settings.begin() + 1; setting != line.settings.end(); ++setting) {
    if (std::find(std::begin(keys), std::end(keys), to_lower(setting->key)) != std::end(keys)) continue;
    check.fault(line.place, "{} is not a key that gres.conf takes here, so slurmd would not start", setting->key);
  }
}

std::optional<SlurmSetting> first_setting(const SlurmLine& line, const char* key, const char* other_name) {
  if (const auto value = line.find(key)) return SlurmSetting{key, *value};
  if (const auto value = line.find(other_name)) return SlurmSetting{other_name, *value};
  return std::nullopt;
}

bool are_valid_links(const std::string& links) {
  int own_places = 0;
  for (const std::string& word : split(links, ",")) {
    const int count = parse_number<int>(word).value_or(-3);
    if (count < -2 || count > 1024) return false;
    own_places += count == -1 ? 1 : 0;
  }
  return own_places == 1;
}

void read_files_and_count(const SlurmLine& line, GresRecord& record, ConfigCheck& check) {
  const auto file = first_setting(line, "File", "Files");
  record.one_device = line.find("MultipleFiles").has_value();
  record.files = listed_names(line, file ? file->key : "MultipleFiles");
  if (record.one_device && (file || record.files.size() < 2)) {
    check.fault(line.place, "MultipleFiles needs two files or more and no File, so slurmd would not start");
  }
  if (!record.files.empty()) record.count = record.one_device ? 1 : record.files.size();
  const auto text = line.find("Count");
  if (!text) return;
  const auto count = parse_gres_count(*text);
  if (!count) throw UsageError("{}: Count={} is not a whole number", line.place, printable(*text));
  if (record.files.empty() || is_gpu_share(record.name)) {
    record.count = *count;
  } else if (*count != record.count) {
    check.fault(line.place, "Count={} is not the number of devices, {}, so slurmd would not start", *count,
                record.count);
  }
}

GresRecord read_record(const SlurmLine& line, ConfigCheck& check) {
  GresRecord record{.place = line.place,
                    .name = to_lower(line.find("Name").value_or("")),
                    .name_as_written = line.find("Name").value_or(""),
                    .type = line.find("Type"),
                    .cores = first_setting(line, "Cores", "CPUs"),
                    .count_only = to_lower(line.find("Flags").value_or("")).find("countonly") != std::string::npos};
  read_files_and_count(line, record, check);
  const auto links = first_setting(line, "Link", "Links");
  if (links && are_valid_links(links->value)) record.links = links->value;
  if (links && !record.links) {
    check.note(line.place, "Slurm passes over Links={}, which must be numbers with one -1", links->value);
  }
  return record;
}

// slurmd compares each line's Flags with those of the last line that set any, if that was for the same resource.
class FlagHistory {
 public:
  explicit FlagHistory(SlurmVersion version) : version_(version) {}

  void add(const SlurmLine& line, const std::string& name, ConfigCheck& check) {
    const auto text = line.find("Flags");
    std::set<std::string> flags = flags_in(to_lower(text.value_or("")), name);
    const auto variables = std::count_if(flags.begin(), flags.end(), [](auto& flag) { return flag.ends_with("_env"); });
    if (flags.contains("no_gpu_env") && variables > 1) {
      check.fault(line.place, "Flags has no_gpu_env beside another _env flag, so slurmd would not start");
    }
    const bool any_flags_count = version_ >= SlurmVersion{23, 2} && version_ < SlurmVersion{26, 5};
    if (variables > 0 || (text && any_flags_count)) {
      if (name == name_ && flags != flags_) {
        check.fault(line.place, "the _env or other Flags differ from those at {}, so slurmd would not start", place_);
      }
    } else if (name != "gpu" || (!text && name == name_ && !flags_.empty())) {
      return;
    } else {
      flags = {"default", "nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env"};
    }
    name_ = name;
    flags_ = std::move(flags);
    place_ = line.place;
  }

 private:
  std::set<std::string> flags_in(const std::string& text, const std::string& name) const {
    std::vector<std::string> compared{"nvidia_gpu_env", "amd_gpu_env", "intel_gpu_env", "opencl_env", "no_gpu_env"};
    if (version_ >= SlurmVersion{23, 2}) compared.insert(compared.end(), {"countonly", "one_sharing", "explicit"});
    if (version_ >= SlurmVersion{26, 5}) compared.emplace_back("env_uuid");
    const bool shares_one = name == "mps" && text.find("all_sharing") == std::string::npos;
    std::erase_if(compared, [&](const std::string& flag) {
      return text.find(flag) == std::string::npos && !(flag == "one_sharing" && shares_one);
    });
    return {compared.begin(), compared.end()};
  }

  SlurmVersion version_;
  std::string name_;
  std::set<std::string> flags_;
  std::string place_;
};

std::vector<SlurmLine> lines_of_node(const SlurmConfig& gres_conf, const std::string& node_name) {
  std::vector<SlurmLine> lines;
  std::copy_if(gres_conf.lines.begin(), gres_conf.lines.end(), std::back_inserter(lines), [&](const SlurmLine& line) {
    if (!line.starts_with("NodeName")) return true;
    const auto names = listed_names(line, "NodeName");
    return std::find(names.begin(), names.end(), node_name) != names.end();
  });
  return lines;
}

std::string autodetection_of(const std::vector<SlurmLine>& lines, SlurmVersion version, ConfigCheck& check) {
  std::optional<std::string> site;
  std::optional<std::string> own;
  for (const SlurmLine& line : lines) {
    const auto text = line.find("AutoDetect");
    if (!text) continue;
    const auto method = detection_method(*text, version);
    if (!method) check.note(line.place, "Slurm {} passes over AutoDetect={}", version.text(), *text);
    if (line.starts_with("Name")) {
      check.note(line.place, "Slurm passes over AutoDetect in a line that starts with Name");
    } else if (line.starts_with("AutoDetect")) {
      site = method;
    } else if (!own) {
      own = method;
    } else if (own != method) {
      check.fault(line.place, "AutoDetect differs from the node's earlier {}, so slurmd would not start", *own);
    }
  }
  return own.value_or(site.value_or("off"));
}

}  // namespace

NodeGresConf read_node_gres(const CheckedNode& node, const std::string& node_name, const SlurmConfig& gres_conf,
                            ConfigCheck& check) {
  for (const SlurmLine& line : gres_conf.lines) check_gres_keys(line, check);
  const auto lines = lines_of_node(gres_conf, node_name);
  NodeGresConf conf{.autodetect = autodetection_of(lines, node.rules.assumed_version(), check)};
  FlagHistory flags(node.rules.assumed_version());
  GresRecords own;
  std::size_t devices = 0;
  for (const SlurmLine& line : lines) {
    if (!line.find("Name")) continue;
    const GresRecord& record = (line.starts_with("Name") ? conf.records : own).emplace_back(read_record(line, check));
    flags.add(line, record.name, check);
    devices += std::max<std::size_t>(record.files.size(), 1);
    if (devices > max_node_devices) {
      throw UsageError("{}: {} has more lines and files than the limit of {}", line.place, node_name, max_node_devices);
    }
  }
  conf.records.insert(conf.records.end(), own.begin(), own.end());
  check_device_files(node, conf.records, check);
  return conf;
}

GresRecords records_named(const NodeGresConf& conf, const std::string& name, ConfigCheck& check) {
  GresRecords records;
  std::copy_if(conf.records.begin(), conf.records.end(), std::back_inserter(records),
               [lower = to_lower(name)](const GresRecord& record) { return record.name == lower; });
  for (std::size_t i = 1; i < records.size(); ++i) {
    const GresRecord& first = records.front();
    const GresRecord& record = records[i];
    const char* problem = record.files.empty() != first.files.empty()         ? "with and without a File"
                          : record.type.has_value() != first.type.has_value() ? "with and without a Type"
                          : record.files.empty() && !record.type              ? "with neither File nor Type"
                                                                              : nullptr;
    if (problem == nullptr) continue;
    check.fault(record.place, "{} has several lines {}, so slurmd would not start; see also {}", name, problem,
                first.place);
    break;
  }
  return records;
}

}  // namespace rdma_probe::nodeconf
