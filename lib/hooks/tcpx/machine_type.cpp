#include "tcpx/machine_type.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "job/log.hpp"
#include "job/state.hpp"
#include "job/stored.hpp"
#include "tcpx/http.hpp"

namespace rdma_probe::tcpx {
namespace {

// By address, so that the answer does not depend on DNS.
constexpr const char* google_metadata_host = "169.254.169.254";
constexpr int metadata_attempts = 6;

struct MachineTypeRecord {
  std::string schema = "rdma-probe-machine-type/1";
  std::string boot_id;
  std::string metadata_host;
  std::string machine_type;
  RDMA_PROBE_FIELDS(schema, boot_id, metadata_host, machine_type)
};

bool dmi_says_google(const Path& sysroot) {
  return read_attribute(sysroot / "sys/class/dmi/id/product_name").value_or("").starts_with("Google");
}

std::size_t h100_count(const Path& sysroot) {
  static const std::set<std::string> h100_ids = {"0x2321", "0x2330", "0x2331", "0x2337", "0x2339"};
  const Path devices = sysroot / "sys/bus/pci/devices";
  std::size_t count = 0;
  for (const std::string& address : list_folder(devices)) {
    count += read_attribute(devices / address / "vendor") == "0x10de" &&
             h100_ids.contains(read_attribute(devices / address / "device").value_or(""));
  }
  return count;
}

std::string ask_metadata_server(const std::string& host, Duration timeout) {
  const HttpRequest request{.url = fmt::format("http://{}/computeMetadata/v1/instance/machine-type", host),
                            .headers = {"Metadata-Flavor: Google"}};
  const HttpResponse response = http_request_with_retries(request, metadata_attempts, timeout / 4, Deadline(timeout));
  if (!response.ok()) throw Error("HTTP {}", response.status);
  const auto parts = split(response.body, "/");
  if (parts.size() != 4 || parts[0] != "projects" || parts[2] != "machineTypes") {
    throw Error("'{}' is not a machine type", trim(response.body).substr(0, 80));
  }
  return parts[3];
}

Path machine_type_file(const HookSettings& settings) { return settings.job.state_dir / "machine-type.json"; }

// Empty where none is to be asked.
std::string metadata_host_of(const HookSettings& settings) {
  if (!settings.tcpx.metadata_host.empty()) return settings.tcpx.metadata_host;
  return dmi_says_google(settings.job.sysroot) ? google_metadata_host : "";
}

// Empty unless it is configured, or was answered since the boot.
std::string known_machine_type(const HookSettings& settings) {
  if (!settings.tcpx.machine_type.empty()) return settings.tcpx.machine_type;
  const auto known = job::load_stored<MachineTypeRecord>(machine_type_file(settings));
  const bool applies = known && known->boot_id == job::current_boot_id(settings.job.sysroot) &&
                       known->metadata_host == metadata_host_of(settings);
  return applies ? known->machine_type : "";
}

const Profile* profile_listing(const std::string& type, const TcpxSettings& settings) {
  for (const Profile& profile : settings.profiles) {
    if (std::count(profile.machine_types.begin(), profile.machine_types.end(), type) > 0) return &profile;
  }
  return nullptr;
}

// Throws Error when it is unknown.
std::string machine_type_from(const std::string& host, const HookSettings& settings, bool remember) {
  MachineTypeRecord record{.boot_id = job::current_boot_id(settings.job.sysroot), .metadata_host = host};
  record.machine_type = ask_metadata_server(host, settings.tcpx.metadata_timeout);
  try {
    if (remember) job::publish_file(machine_type_file(settings), job::stored_text(record));
  } catch (const Error& error) {
    job::log_warning("{}", error.what());
  }
  return record.machine_type;
}

// Empty where this is no Google machine, or is none that needs a daemon whatever its type.
std::string node_machine_type(const HookSettings& settings, bool remember) {
  if (std::string known = known_machine_type(settings); !known.empty()) return known;
  const std::string host = metadata_host_of(settings);
  if (host.empty()) return "";
  try {
    return machine_type_from(host, settings, remember);
  } catch (const Error& error) {
    const std::string problem =
        fmt::format("the machine type is unknown: the metadata server at {} did not give it ({})", host, error.what());
    if (h100_count(settings.job.sysroot) >= a3_gpu_count) {
      throw Error("{}, and this node has an A3's eight H100s; set machine_type under [tcpx]", problem);
    }
    job::log_warning("{}; no daemon is started, since this node does not have an A3's eight H100s", problem);
    return "";
  }
}

}  // namespace

const Profile* profile_for_node(const HookSettings& settings, bool remember) {
  const std::string type = node_machine_type(settings, remember);
  if (const Profile* profile = profile_listing(type, settings.tcpx)) return profile;
  if (type.starts_with("a3-")) job::log_info("no profile lists the machine type {}, so no daemon is started", type);
  return nullptr;
}

const Profile* likely_profile_for_node(const HookSettings& settings) {
  if (const std::string type = known_machine_type(settings); !type.empty()) return profile_listing(type, settings.tcpx);
  const bool looks_like_a3 = !metadata_host_of(settings).empty() && h100_count(settings.job.sysroot) >= a3_gpu_count;
  return looks_like_a3 ? &settings.tcpx.profiles.front() : nullptr;
}

}  // namespace rdma_probe::tcpx
