#include "tcpx/settings.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "job/task_environment.hpp"

namespace rdma_probe::tcpx {
namespace {

template <class Owner, class Value>
using Keys = std::map<std::string_view, Value Owner::*>;

// The daemon copies its socket paths, unchecked, into 108 bytes: 29 go to the name, and 17 to "/tcpx-<job>/".
constexpr std::size_t max_socket_root_bytes = 61;

// A mistake after which the default would be a guess about what to start, or where.
class GraveMistake : public UsageError {
 public:
  using UsageError::UsageError;
};

// A word of lower-case or upper-case letters, digits and `punctuation`.
std::string word_setting(const ConfigEntry& entry, std::string_view punctuation, std::string_view example) {
  std::string word(trim(entry.value));
  const std::string allowed = fmt::format("abcdefghijklmnopqrstuvwxyz0123456789{}", punctuation);
  if (word.empty() || to_lower(word).find_first_not_of(allowed) != std::string::npos) {
    throw GraveMistake("'{}' is not valid; write it like \"{}\"", printable(entry.value), example);
  }
  return word;
}

// A colon would split the path in a Docker bind and in LD_LIBRARY_PATH.
Path tcpx_path_setting(const ConfigEntry& entry) {
  try {
    Path path = job::absolute_path_setting(entry);
    if (path.native().find(':') == std::string::npos) return path;
    throw UsageError("the path may not hold a colon");
  } catch (const UsageError& error) {
    throw GraveMistake("{}", error.what());
  }
}

// The folder above it is mounted into a container.
Path mounted_path_setting(const ConfigEntry& entry) {
  Path path = tcpx_path_setting(entry);
  if (path.parent_path() == "/") throw GraveMistake("the path must lie in a folder below /");
  return path;
}

std::vector<std::string> markers_setting(const ConfigEntry& entry) {
  for (const std::string& marker : entry.items) {
    if (trim(marker).empty()) throw UsageError("an empty marker would match every line");
  }
  return entry.items;
}

bool apply_profile_key(const ConfigEntry& entry, Profile& profile) {
  static const Keys<Profile, std::vector<std::string>> lists = {{"installer_args", &Profile::installer_args},
                                                                {"installer_mounts", &Profile::installer_mounts},
                                                                {"daemon_entrypoint", &Profile::daemon_entrypoint},
                                                                {"daemon_args", &Profile::daemon_args},
                                                                {"daemon_env", &Profile::daemon_env},
                                                                {"daemon_mounts", &Profile::daemon_mounts}};
  const std::string name = entry.name();
  if (lists.contains(name)) {
    profile.*lists.at(name) = entry.items;
  } else if (name == "installer_image" || name == "daemon_image") {
    (name == "daemon_image" ? profile.daemon_image : profile.installer_image) =
        word_setting(entry, "._-/:@", "registry.example/project/image:v1");
  } else if (name == "library_dir") {
    profile.library_dir = mounted_path_setting(entry);
  } else if (name == "gpu_nic_topology") {
    const Path path = mounted_path_setting(entry);
    if (!profile.gpu_nic_topology.empty()) profile.gpu_nic_topology = path;
  } else if (name == "ready_marker") {
    if (entry.items.size() != 1) throw UsageError("write one string");
    profile.ready_marker = markers_setting(entry).front();
  } else if (name == "fatal_markers") {
    profile.fatal_markers = markers_setting(entry);
  } else {
    return false;
  }
  return true;
}

bool apply_node_key(const ConfigEntry& entry, TcpxSettings& settings) {
  static const Keys<TcpxSettings, Path> paths = {{"docker_socket", &TcpxSettings::docker_socket},
                                                 {"socket_root", &TcpxSettings::socket_root},
                                                 {"credential_helper", &TcpxSettings::credential_helper},
                                                 {"modprobe", &TcpxSettings::modprobe}};
  static const Keys<TcpxSettings, Duration> timeouts = {{"metadata_timeout_s", &TcpxSettings::metadata_timeout},
                                                        {"docker_timeout_s", &TcpxSettings::docker_timeout},
                                                        {"ready_timeout_s", &TcpxSettings::ready_timeout},
                                                        {"start_timeout_s", &TcpxSettings::start_timeout},
                                                        {"stop_timeout_s", &TcpxSettings::stop_timeout}};
  const std::string name = entry.name();
  const std::string choice = to_lower(trim(entry.value));
  if (paths.contains(name)) {
    const Path path = tcpx_path_setting(entry);
    if (name == "socket_root" && path.native().size() > max_socket_root_bytes) {
      throw GraveMistake("the daemon's socket paths would be too long; keep it to {} bytes", max_socket_root_bytes);
    }
    settings.*paths.at(name) = path;
  } else if (timeouts.contains(name)) {
    settings.*timeouts.at(name) = job::seconds_setting(entry);
  } else if (name == "mode") {
    if (choice != "auto" && choice != "off") throw GraveMistake("'{}' is neither auto nor off", printable(choice));
    settings.enabled = settings.enabled && choice == "auto";
  } else if (name == "pull") {
    const auto policy = enum_named<PullPolicy>(choice);
    if (!policy) throw UsageError("'{}' is not one of missing, always and never", printable(choice));
    settings.pull = *policy;
  } else if (name == "machine_type") {
    settings.machine_type = choice.empty() ? "" : to_lower(word_setting(entry, "-", "a3-highgpu-8g"));
  } else if (name == "metadata_host") {
    settings.metadata_host = choice.empty() ? "" : word_setting(entry, ".-_:[]", "host:port");
  } else {
    return false;
  }
  return true;
}

void apply_variable(const ConfigEntry& entry, Profile& profile) {
  if (!job::is_valid_variable(entry.key, entry.value)) throw UsageError("write NAME = \"value\", on one line");
  profile.env[entry.key] = entry.value;
}

bool apply_to_profiles(const ConfigEntry& entry, std::vector<Profile>& profiles) {
  bool known = false;
  for (Profile& profile : profiles) {
    const std::string own = "tcpx.profiles." + profile.name;
    if (entry.section == "tcpx.env" || entry.section == own + ".env") {
      apply_variable(entry, profile);
      known = true;
    } else if (entry.section == own && entry.name() == "machine_types") {
      profile.machine_types = split(to_lower(entry.value), ",");
      known = true;
    } else if (entry.section == "tcpx" || entry.section == own) {
      known = apply_profile_key(entry, profile);
    }
  }
  return known;
}

void apply_section_entry(const ConfigEntry& entry, HookSettings& settings) {
  try {
    if (entry.section == "tcpx" && apply_node_key(entry, settings.tcpx)) return;
    if (apply_to_profiles(entry, settings.tcpx.profiles)) return;
    throw UsageError("unknown key or section; the example rdma-probe.toml lists them all");
  } catch (const GraveMistake& error) {
    settings.tcpx.enabled = false;
    settings.problems.push_back(
        fmt::format("{}: {}; no TCPX daemon starts until this is mended", entry.place, error.what()));
  } catch (const UsageError& error) {
    settings.problems.push_back(fmt::format("{}: {}", entry.place, error.what()));
  }
}

}  // namespace

HookSettings load_hook_settings(const Path& config_file) {
  HookSettings settings;
  SalvagedConfig config = read_or_salvage_config(config_file);
  std::vector<ConfigEntry>& entries = config.entries;
  if (config.problem) {
    settings.tcpx.enabled = false;
    settings.problems.push_back(fmt::format("{}; no TCPX daemon starts until the file is mended", *config.problem));
    std::vector<std::string> ignored;
    settings.job = job::job_settings(entries, ignored);
    return settings;
  }
  settings.job = job::job_settings(entries, settings.problems);
  // A profile's own section beats [tcpx], wherever it stands in the file.
  std::stable_partition(entries.begin(), entries.end(),
                        [](const ConfigEntry& entry) { return !entry.section.starts_with("tcpx.profiles."); });
  for (const ConfigEntry& entry : entries) {
    if (!entry.section.empty() && entry.section != "probe" && entry.section != "judge")
      apply_section_entry(entry, settings);
  }
  return settings;
}

}  // namespace rdma_probe::tcpx
