#include "node/nccl_settings.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/addresses.hpp"
#include "node/gpus.hpp"
#include "node/patience.hpp"

namespace rdma_probe::node {
namespace {

constexpr std::array path_variables{"NCCL_IB_HCA",
                                    "NCCL_IB_GID_INDEX",
                                    "NCCL_IB_TC",
                                    "NCCL_IB_SL",
                                    "NCCL_IB_PKEY",
                                    "NCCL_IB_ADDR_FAMILY",
                                    "NCCL_IB_ADDR_RANGE",
                                    "NCCL_IB_ROCE_VERSION_NUM",
                                    "NCCL_IB_ROUTABLE_FLID_GID_INDEX",
                                    "NCCL_IB_ECE_ENABLE",
                                    "NCCL_IB_DATA_DIRECT",
                                    "NCCL_DMABUF_ENABLE",
                                    "NCCL_TOPO_FILE"};

// NCCL passes over a file that it cannot read.
std::string nccl_file_text(const Path& file) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20;
  std::error_code unreadable;
  try {
    return is_regular_file(file, unreadable) ? read_text_file(file, max_bytes) : "";
  } catch (const Error&) {
    return "";
  }
}

// NCCL asks the password database, not HOME.
Path home_nccl_file(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(std::size_t{16} << 10);
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? Path(entry.pw_dir) / ("." + name) : Path();
}

// NAME[:PORT[:...]], where NAME is a prefix unless `exact`.
bool hca_item_matches(std::string_view item, const Nic& nic, bool exact) {
  const std::string_view name = item.substr(0, item.find(':'));
  item.remove_prefix(std::min(item.size(), name.size() + 1));
  const auto port = parse_number<int>(item.substr(0, item.find(':')));
  return !name.empty() && (exact ? nic.name == name : nic.name.starts_with(name)) &&
         port.value_or(nic.port) == nic.port;
}

}  // namespace

NcclSettings::NcclSettings(const std::vector<Path>& files) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    add(text.substr(0, text.find('=')), text.substr(text.find('=') + 1), "the environment");
  }
  for (const Path& file : files) {
    for (const std::string& line : split(nccl_file_text(file), "\n")) {
      const std::size_t equals = line.find('=');
      if (equals != std::string::npos) add(line.substr(0, equals), trim(line.substr(equals + 1)), file);
    }
  }
  // An empty value hides the files' and means the default.
  std::erase_if(settings_, [](const NcclSetting& setting) { return setting.value.empty(); });
}

NcclSettings NcclSettings::of_this_process(const std::vector<Gpu>& gpus) {
  const std::string name = are_amds(gpus) ? "rccl.conf" : "nccl.conf";
  const Path site_file = "/etc/" + name;
  const auto read = [=, chosen = environment_value("NCCL_CONF_FILE")] {
    return NcclSettings({chosen ? Path(*chosen) : home_nccl_file(name), site_file});
  };
  auto settings = std::move(run_with_patience<NcclSettings>({read}, 2s).front());
  return settings ? std::move(*settings) : NcclSettings({site_file});
}

std::vector<NcclSetting> NcclSettings::all() const {
  std::vector<NcclSetting> chosen;
  for (const char* name : path_variables) {
    if (const NcclSetting* setting = find(name)) chosen.push_back(*setting);
  }
  return chosen;
}

std::optional<int> NcclSettings::number(std::string_view name, int most) const {
  const NcclSetting* setting = find(name);
  if (setting == nullptr) return std::nullopt;
  char* end = nullptr;
  const long long value = std::strtoll(setting->value.c_str(), &end, 0);
  if (end == setting->value.c_str() || value < 0 || value > most) return std::nullopt;
  return static_cast<int>(value);
}

std::optional<bool> NcclSettings::uses(const Nic& nic) const {
  const NcclSetting* setting = find("NCCL_IB_HCA");
  // EFA is driven through a plugin, which does not read this.
  if (setting == nullptr || !nic.is_rdma() || nic.kind == NicKind::efa) return std::nullopt;
  std::string_view list = setting->value;
  const bool excludes = list.starts_with('^');
  if (excludes) list.remove_prefix(1);
  const bool exact = list.starts_with('=');
  if (exact) list.remove_prefix(1);
  const auto items = split(list, ",");
  const auto matches = [&](const std::string& item) { return hca_item_matches(item, nic, exact); };
  return (items.empty() || std::any_of(items.begin(), items.end(), matches)) != excludes;
}

std::optional<int> NcclSettings::gid_index_for(const Nic& nic) const {
  if (nic.kind == NicKind::infiniband) {
    const int index = number("NCCL_IB_ROUTABLE_FLID_GID_INDEX", UINT8_MAX).value_or(1);
    const auto is_routable = [&](const NicAddress& gid) { return gid.gid_index == index && routable_lid(gid) != 0; };
    return std::any_of(nic.addresses.begin(), nic.addresses.end(), is_routable) ? std::optional(index) : std::nullopt;
  }
  if (nic.kind != NicKind::roce) return std::nullopt;
  if (const auto index = number("NCCL_IB_GID_INDEX", UINT8_MAX)) return index;
  const bool steered = std::any_of(nccl_address_variables.begin(), nccl_address_variables.end(),
                                   [&](const char* name) { return find(name) != nullptr; });
  return steered ? std::optional(search_roce_gids(nic)) : std::nullopt;
}

// NCCL takes the first GID of the family, range and version. Failing that, an IPv4 address of the other version is
// better than slot 0, which is what is left. It passes over a range that makes no sense.
int NcclSettings::search_roce_gids(const Nic& nic) const {
  const NcclSetting* family = find("NCCL_IB_ADDR_FAMILY");
  const NcclSetting* range = find("NCCL_IB_ADDR_RANGE");
  const bool wants_ipv4 = family == nullptr || family->value != "AF_INET6";
  const AddressType version = number("NCCL_IB_ROCE_VERSION_NUM", 2) == 1 ? AddressType::roce_v1 : AddressType::roce_v2;
  std::optional<int> other_version;
  for (const NicAddress& gid : nic.addresses) {
    const bool ipv4 = gid.text.find(':') == std::string::npos;
    if (ipv4 != wants_ipv4 || (!ipv4 && is_link_local(gid))) continue;
    if (range != nullptr && is_in_range(gid, range->value) == false) continue;
    if (gid.type == version) return gid.gid_index.value_or(0);
    if (ipv4 && !other_version) other_version = gid.gid_index;
  }
  return other_version.value_or(0);
}

bool hca_list_names(const Inventory& node, const Nic& nic) {
  const auto names_it = [&](const std::string& item) { return hca_item_matches(item, nic, true); };
  return std::any_of(node.nccl_settings.begin(), node.nccl_settings.end(), [&](const NcclSetting& setting) {
    if (setting.name != "NCCL_IB_HCA" || setting.value.starts_with('^')) return false;
    const auto items = split(setting.value, ",=");
    return std::any_of(items.begin(), items.end(), names_it);
  });
}

const NcclSetting* NcclSettings::find(std::string_view name) const {
  const auto found = std::find_if(settings_.begin(), settings_.end(),
                                  [&](const NcclSetting& setting) { return setting.name == name; });
  return found == settings_.end() ? nullptr : &*found;
}

void NcclSettings::add(std::string_view name, std::string_view value, const std::string& source) {
  constexpr std::size_t most_value_bytes = 1023;  // NCCL's own limit in a file
  if (!name.starts_with("NCCL_") || find(name) != nullptr) return;
  settings_.push_back({std::string(name), std::string(value.substr(0, most_value_bytes)), source});
}

}  // namespace rdma_probe::node
