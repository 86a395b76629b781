// What a made-up sysfs cannot show: counters that move, ethtool's answers, IP addresses, and more cores.

#include <arpa/inet.h>
#include <hwloc.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <string_view>
#include <vector>

#include "fabric.hpp"

namespace verbs_standin {
namespace {

constexpr std::string_view counter_mark = "standin-counter ";

// The rest of a counter's file: its port, what it counts, its unit, its refresh time, and other jobs' share per second.
std::uint64_t counter_value(const char* description) {
  unsigned port = 0;
  unsigned kind = 0;
  double unit = 1;
  double refresh_ns = 0;
  double foreign_per_s = 0;
  std::sscanf(description, "%u %u %lf %lf %lf", &port, &kind, &unit, &refresh_ns, &foreign_per_s);
  const auto own = static_cast<double>(fabric().counters.at(port).at(kind).read(static_cast<Nanoseconds>(refresh_ns)));
  return static_cast<std::uint64_t>((own + foreign_per_s * static_cast<double>(real_time()) / 1e9) / unit);
}

// The file has whether the interface obeys and sends pause frames, and its FEC bit. Or it says that the driver hangs.
int answer_link_mode(const std::string& netdev, char* request) {
  std::ifstream file("/sys/class/net/" + netdev + "/standin-link");
  while (file.peek() == 'h') pause();
  std::uint32_t obeys = 0;
  std::uint32_t sends = 0;
  std::uint32_t fec = 0;
  file >> obeys >> sends >> fec;
  if (*reinterpret_cast<std::uint32_t*>(request) == ETHTOOL_GPAUSEPARAM) {
    *reinterpret_cast<ethtool_pauseparam*>(request) = {ETHTOOL_GPAUSEPARAM, 0, obeys, sends};
  } else {
    *reinterpret_cast<ethtool_fecparam*>(request) = {ETHTOOL_GFECPARAM, fec, ETHTOOL_FEC_AUTO, 0};
  }
  return 0;
}

// Each line is a statistic's name, then a counter's description.
int answer_ethtool(std::ifstream& statistics, char* request) {
  std::vector<std::pair<std::string, std::string>> lines;
  for (std::string name, rest; statistics >> name && std::getline(statistics, rest);) lines.emplace_back(name, rest);
  const std::uint32_t command = *reinterpret_cast<std::uint32_t*>(request);
  if (command == ETHTOOL_GDRVINFO) reinterpret_cast<ethtool_drvinfo*>(request)->n_stats = lines.size();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (command == ETHTOOL_GSTRINGS)
      lines[i].first.copy(request + sizeof(ethtool_gstrings) + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
    if (command == ETHTOOL_GSTATS)
      reinterpret_cast<ethtool_stats*>(request)->data[i] = counter_value(lines[i].second.c_str());
  }
  return 0;
}

struct Interface {
  std::string name;
  sockaddr_in address{AF_INET};
  sockaddr_in mask{AF_INET};
  ifaddrs entry{};
};

ifaddrs* read_interfaces() {
  auto& interfaces = *new std::deque<Interface>;
  ifaddrs* first = nullptr;
  std::ifstream file("/sys/class/standin-addresses");
  for (std::string name, address, mask; file >> name >> address >> mask;) {
    Interface& added = interfaces.emplace_back(Interface{name});
    inet_pton(AF_INET, address.c_str(), &added.address.sin_addr);
    inet_pton(AF_INET, mask.c_str(), &added.mask.sin_addr);
    added.entry = {first, added.name.data(), IFF_UP | IFF_RUNNING, reinterpret_cast<sockaddr*>(&added.address),
                   reinterpret_cast<sockaddr*>(&added.mask)};
    first = &added.entry;
  }
  return first;
}

}  // namespace
}  // namespace verbs_standin

using namespace verbs_standin;

ssize_t read(int file, void* buffer, std::size_t room) {
  static const auto real = hidden<decltype(read)>("read");
  const ssize_t size = real(file, buffer, room);
  const std::string_view text(static_cast<char*>(buffer), size > 0 ? size : 0);
  while (text == "standin-hangs\n") pause();
  if (!text.starts_with(counter_mark)) return size;
  const std::string value = std::to_string(counter_value(std::string(text.substr(counter_mark.size())).c_str())) + "\n";
  return static_cast<ssize_t>(value.copy(static_cast<char*>(buffer), room));
}

int ioctl(int file, unsigned long command, ...) noexcept {
  std::va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (command == SIOCETHTOOL) {
    const ifreq& request = *static_cast<ifreq*>(argument);
    std::ifstream statistics(std::string("/sys/class/net/") + request.ifr_name + "/standin-statistics");
    const std::uint32_t asked = *reinterpret_cast<std::uint32_t*>(request.ifr_data);
    if (statistics && (asked == ETHTOOL_GPAUSEPARAM || asked == ETHTOOL_GFECPARAM))
      return answer_link_mode(request.ifr_name, request.ifr_data);
    if (statistics) return answer_ethtool(statistics, request.ifr_data);
  }
  static const auto real = hidden<int(int, unsigned long, ...)>("ioctl");
  return real(file, command, argument);
}

// The C library frees its own list as one block, so ours can hang on its end.
int getifaddrs(ifaddrs** list) noexcept {
  static const auto real = hidden<int(ifaddrs**)>("getifaddrs");
  static ifaddrs* const made_up = read_interfaces();
  const int result = real(list);
  if (result != 0 || *list == nullptr) return result;
  while (*list != nullptr) list = &(*list)->ifa_next;
  *list = made_up;
  return 0;
}

// Nothing carries TCP between the made-up addresses, so a call to one counts as answered.
int connect(int socket, const sockaddr* address, socklen_t size) {
  static const auto real = hidden<int(int, const sockaddr*, socklen_t)>("connect");
  const bool is_made_up =
      address->sa_family == AF_INET &&
      ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> 17 == 0xC6120000 >> 17;
  return is_made_up ? 0 : real(socket, address, size);
}

// hwloc binds nothing on a machine that is not this one, and says that a thread may use all of it.
int hwloc_topology_load(hwloc_topology_t topology) {
  if (const char* cores = std::getenv("STANDIN_CORES")) {
    hidden<decltype(hwloc_topology_set_synthetic)>("hwloc_topology_set_synthetic")(
        topology, (std::string("package:1 core:") + cores + " pu:1").c_str());
  }
  return hidden<decltype(hwloc_topology_load)>("hwloc_topology_load")(topology);
}
