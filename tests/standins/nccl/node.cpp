// What the stand-in finds on its node.

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "../cuda/gpu.hpp"
#include "standin.hpp"

namespace nccl_standin {
namespace {

std::string variable(const char* name) { return std::getenv(name) != nullptr ? std::getenv(name) : ""; }

std::string host_name() {
  std::array<char, 64> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_listed(std::string list, const std::string& name) {
  const bool excludes = list.starts_with('^');
  list.erase(0, excludes ? 1 : 0);
  const bool exact = list.starts_with('=');
  std::istringstream items(list.substr(exact ? 1 : 0));
  bool listed = list.empty();
  for (std::string item; std::getline(items, item, ',');) listed |= exact ? name == item : name.starts_with(item);
  return listed != excludes;
}

std::vector<Interface> interfaces_in(const std::string& list) {
  std::vector<Interface> found;
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET && (entry->ifa_flags & IFF_RUNNING) != 0 &&
        is_listed(list, entry->ifa_name))
      found.push_back({entry->ifa_name, reinterpret_cast<sockaddr_in*>(entry->ifa_addr)->sin_addr});
  }
  freeifaddrs(first);
  return found;
}

std::vector<Interface> socket_interfaces() {
  if (variable("NCCL_SOCKET_IFNAME").size() > 1) return interfaces_in(variable("NCCL_SOCKET_IFNAME"));
  for (const char* list : {"ib", "^docker,lo,virbr"}) {
    if (auto found = interfaces_in(list); !found.empty()) return found;
  }
  return interfaces_in("lo");
}

std::string text_of(const Interface& interface) { return interface.name + ":" + inet_ntoa(interface.address) + "<0>"; }

std::set<std::string> rdma_devices() {
  std::set<std::string> names;
  std::error_code none;
  if (variable("NCCL_IB_DISABLE") == "1" || trait("no-verbs")) return names;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/class/infiniband", none)) {
    const std::string name = entry.path().filename();
    const bool active = std::ifstream(entry.path() / "ports/1/state").get() == '4';
    if (active && is_listed(variable("NCCL_IB_HCA"), name) && trait("without") != name) names.insert(name);
  }
  return names;
}

}  // namespace

void log_line(const char* level, const std::string& text) {
  if (variable("NCCL_DEBUG") != "INFO") return;
  static std::FILE* const file =
      variable("NCCL_DEBUG_FILE").empty() ? stdout : std::fopen(variable("NCCL_DEBUG_FILE").c_str(), "w");
  std::fprintf(file, "%s:%d:%d [0] NCCL %s %s\n", host_name().c_str(), getpid(), getpid(), level, text.c_str());
}

int own_gpu() { return cuda_standin::current_gpu(); }

std::optional<std::string> trait(const std::string& name) {
  std::istringstream words(variable("STANDIN_NCCL"));
  for (std::string word; words >> word;) {
    std::replace_if(
        word.begin(), word.end(), [](char c) { return c == '/' || c == '='; }, ' ');
    std::array<std::string, 4> parts;
    std::istringstream(word) >> parts[0] >> parts[1] >> parts[2] >> parts[3];
    if ((parts[0] == "*" || parts[0] == host_name()) && (parts[1] == "*" || parts[1] == std::to_string(own_gpu())) &&
        parts[2] == name)
      return parts[3];
  }
  return std::nullopt;
}

std::optional<Interface> bootstrap_interface() {
  static const std::optional<Interface> chosen = []() -> std::optional<Interface> {
    const std::vector<Interface> all = socket_interfaces();
    all.empty() ? log_line("WARN", "Bootstrap : no socket interface found")
                : log_line("INFO", "Bootstrap: Using " + text_of(all.front()));
    return all.empty() ? std::nullopt : std::optional(all.front());
  }();
  return chosen;
}

std::optional<Network> choose_network() {
  const std::string wanted = variable("NCCL_NET");
  log_line("INFO", "NET/Plugin: Could not find: libnccl-net.so");
  const std::set<std::string> ports = wanted == "Socket" ? std::set<std::string>() : rdma_devices();
  Network network{ports.empty() ? "Socket" : "IB", {}, !ports.empty() && !trait("no-gdr")};
  std::string listed;
  const auto add = [&](const std::string& text, in_addr address) {
    listed += " [" + std::to_string(network.devices.size()) + "]" + text;
    network.devices.push_back(address);
  };
  const std::vector<Interface> rails = ports.empty() ? socket_interfaces() : interfaces_in("rail");
  for (const std::string& port : ports) add(port + ":1/IB", rails.at(network.devices.size() % rails.size()).address);
  if (ports.empty()) log_line("INFO", "NET/IB : No device found.");
  log_line("INFO", "NET/IB : Using" + listed + " [RO]; OOB " + text_of(rails.at(0)));
  if (ports.empty()) {
    for (const Interface& interface : rails) add(text_of(interface), interface.address);
    log_line("INFO", "NET/Socket : Using" + listed);
  }
  if (!wanted.empty() && wanted != network.name)
    return log_line("WARN", "Failed to initialize any NET plugin"), std::nullopt;
  log_line("INFO", "Using network " + network.name);
  return network;
}

}  // namespace nccl_standin
