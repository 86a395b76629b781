#include "node/ethtool.hpp"

#include <fnmatch.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <vector>

#include "base/descriptor.hpp"

namespace rdma_probe::node {
namespace {

// Ours, then the drivers' as shell patterns: mlx5, bnxt_en, ice, i40e and ionic, where each has one.
constexpr std::pair<const char*, const char*> link_statistics[] = {
    {"rx_pause_frames", "rx_pause_ctrl_phy"},
    {"rx_pause_frames", "rx_pause_frames"},
    {"rx_pause_frames", "link_xoff_rx.nic"},
    {"rx_pause_frames", "port.link_xoff_rx"},
    {"rx_pause_frames", "frames_rx_pause"},
    {"tx_pause_frames", "tx_pause_ctrl_phy"},
    {"tx_pause_frames", "tx_pause_frames"},
    {"tx_pause_frames", "link_xoff_tx.nic"},
    {"tx_pause_frames", "port.link_xoff_tx"},
    {"tx_pause_frames", "frames_tx_pause"},
    {"rx_pfc_frames", "rx_prio[0-7]_pause"},
    {"rx_pfc_frames", "rx_pfc_frames"},
    {"rx_pfc_frames", "rx_priority_[0-7]_xoff.nic"},
    {"rx_pfc_frames", "frames_rx_pripause"},
    {"tx_pfc_frames", "tx_prio[0-7]_pause"},
    {"tx_pfc_frames", "tx_pfc_frames"},
    {"tx_pfc_frames", "tx_priority_[0-7]_xoff.nic"},
    {"tx_pfc_frames", "frames_tx_pripause"},
    {"fec_corrected_bits", "rx_corrected_bits_phy"},
    {"fec_corrected_bits", "rx_corrected_bits"},
    {"fec_corrected_blocks", "rx_fec_corrected_blocks"},
    {"fec_uncorrected_errors", "rx_pcs_symbol_err_phy"},
    {"fec_uncorrected_errors", "rx_fec_uncorrectable_blocks"},
    {"rx_crc_errors", "rx_crc_errors_phy"},
    {"rx_crc_errors", "rx_fcs_err_frames"},
    {"rx_crc_errors", "rx_crc_errors.nic"},
    {"rx_crc_errors", "port.rx_crc_errors"},
    {"rx_crc_errors", "frames_rx_bad_fcs"},
    {"rx_discards_phy", "rx_discards_phy"},
    {"link_downed", "link_down_events_phy"},
    {"link_downed", "link_down_events"},
};

// Unlike ethtool's netlink family, these requests work on every supported kernel.
bool ask_ethtool(const std::string& netdev, void* question) {
  const Descriptor any_socket(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  netdev.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(question);
  return ioctl(any_socket.get(), SIOCETHTOOL, &request) == 0;
}

// For a header with an array behind it, which the kernel fills. Empty on failure.
template <class Header>
std::vector<char> ask_ethtool(const std::string& netdev, Header& header, std::size_t array_bytes) {
  std::vector<char> buffer(sizeof header + array_bytes);
  std::memcpy(buffer.data(), &header, sizeof header);
  if (!ask_ethtool(netdev, buffer.data())) return {};
  std::memcpy(&header, buffer.data(), sizeof header);
  buffer.erase(buffer.begin(), buffer.begin() + sizeof header);
  return buffer;
}

}  // namespace

CounterValues read_ethtool_statistics(const std::string& netdev) {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  ask_ethtool(netdev, &driver);
  if (driver.n_stats == 0) return {};
  // Older kernels write as many as there are by then, whatever room they are told of, and a change of channels adds
  // some.
  const std::size_t room = std::size_t{driver.n_stats} + 8192;
  ethtool_gstrings names_header{.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_STATS, .len = driver.n_stats};
  ethtool_stats values_header{.cmd = ETHTOOL_GSTATS, .n_stats = driver.n_stats};
  const auto names = ask_ethtool(netdev, names_header, room * ETH_GSTRING_LEN);
  const auto values = ask_ethtool(netdev, values_header, room * sizeof(std::uint64_t));
  if (names.empty() || values.empty() || names_header.len != driver.n_stats ||
      values_header.n_stats != driver.n_stats) {
    return {};
  }
  CounterValues statistics;
  for (std::size_t i = 0; i < driver.n_stats; ++i) {
    const char* name = &names[i * ETH_GSTRING_LEN];
    std::uint64_t& value = statistics[std::string(name, strnlen(name, ETH_GSTRING_LEN))];
    std::memcpy(&value, &values[i * sizeof value], sizeof value);
  }
  return statistics;
}

std::optional<std::string> read_pause_mode(const std::string& netdev) {
  ethtool_pauseparam pause{.cmd = ETHTOOL_GPAUSEPARAM};
  if (!ask_ethtool(netdev, &pause)) return std::nullopt;
  if (pause.rx_pause != 0) return pause.tx_pause != 0 ? "on" : "receive only";
  return pause.tx_pause != 0 ? "send only" : "off";
}

std::optional<std::string> read_fec_mode(const std::string& netdev) {
  constexpr std::uint32_t low_latency_rs = 1U << 5;  // old headers lack it
  constexpr std::pair<std::uint32_t, const char*> modes[] = {
      {ETHTOOL_FEC_RS, "RS"}, {ETHTOOL_FEC_BASER, "BaseR"}, {low_latency_rs, "LLRS"}, {ETHTOOL_FEC_OFF, "off"}};
  ethtool_fecparam fec{.cmd = ETHTOOL_GFECPARAM};
  if (!ask_ethtool(netdev, &fec)) return std::nullopt;
  for (const auto& [bit, name] : modes) {
    if ((fec.active_fec & bit) != 0) return name;
  }
  return std::nullopt;
}

void add_link_statistics(const CounterValues& statistics, CounterValues& totals) {
  for (const auto& [ours, pattern] : link_statistics) {
    // A card with many queues has thousands, so only the names that start like the pattern are tried.
    const std::string start(pattern, std::strcspn(pattern, "["));
    for (auto entry = statistics.lower_bound(start); entry != statistics.end() && entry->first.starts_with(start);
         ++entry) {
      if (fnmatch(pattern, entry->first.c_str(), 0) == 0) totals[ours] += entry->second;
    }
  }
}

}  // namespace rdma_probe::node
