#include "node/selection.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::node {

PortPatterns parse_port_patterns(const std::vector<std::string>& items) {
  PortPatterns patterns;
  for (const std::string& item : items) {
    const bool excludes = item.starts_with('^');
    const std::string text = item.substr(excludes ? 1 : 0);
    const std::size_t colon = text.find(':');
    PortPattern pattern{text, text.substr(0, colon)};
    if (colon != std::string::npos) pattern.port = parse_number<std::uint8_t>(text.substr(colon + 1));
    if (pattern.name.empty() || (colon != std::string::npos && pattern.port.value_or(0) < 1)) {
      throw UsageError("'{}' is not a device; write NAME, NAME:PORT such as mlx5_0:1, or ^NAME to leave one out",
                       printable(item));
    }
    (excludes ? patterns.excluded : patterns.wanted).push_back(std::move(pattern));
  }
  return patterns;
}

bool names_port(const std::vector<PortPattern>& patterns, const Nic& nic) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const PortPattern& pattern) { return pattern.port && pattern.matches(nic); });
}

PortSelection select_ports(const NodeModel& model, std::string_view list) {
  const PortPatterns given = parse_port_patterns(split(list, ","));
  const std::vector<PortPattern>& wanted = given.wanted;
  const auto any_matches = [](const std::vector<PortPattern>& patterns, const Nic& nic) {
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](const PortPattern& pattern) { return pattern.matches(nic); });
  };
  PortSelection selection{.named = !wanted.empty()};
  for (const auto* nics : {&model.nics, &model.interfaces}) {
    std::copy_if(nics->begin(), nics->end(), std::back_inserter(selection.ports),
                 [&](const Nic& nic) { return wanted.empty() ? nic.is_rdma() : any_matches(wanted, nic); });
  }
  for (const PortPattern& pattern : wanted) {
    const auto matches = [&](const Nic& nic) { return pattern.matches(nic); };
    if (std::none_of(selection.ports.begin(), selection.ports.end(), matches))
      selection.missing.push_back(pattern.text);
  }
  std::erase_if(selection.ports, [&](const Nic& nic) { return any_matches(given.excluded, nic); });
  return selection;
}

PortSelection select_fabric_ports(const NodeModel& model, std::string_view list) {
  PortSelection selection = select_ports(model, list);
  if (!selection.named) std::erase_if(selection.ports, [](const Nic& nic) { return nic.management_only.has_value(); });
  const std::vector<PortPattern> wanted = parse_port_patterns(split(list, ",")).wanted;
  std::erase_if(selection.ports, [&](const Nic& nic) { return nic.unused == true && !names_port(wanted, nic); });
  return selection;
}

std::string device_label(std::string_view name, int port) {
  return port == 1 ? std::string(name) : fmt::format("{}:{}", name, port);
}

std::string port_name(const Nic& nic) { return nic.is_rdma() ? fmt::format("{}:{}", nic.name, nic.port) : nic.name; }

}  // namespace rdma_probe::node
