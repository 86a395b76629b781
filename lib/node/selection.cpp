#include "node/selection.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe {
namespace {

struct PortPattern {
  std::string text;
  std::string name;
  std::optional<int> port;

  bool matches(const Nic& nic) const { return nic.name == name && port.value_or(nic.port) == nic.port; }
};

PortPattern parse_port_pattern(const std::string& text) {
  const std::size_t colon = text.find(':');
  PortPattern pattern{text, text.substr(0, colon)};
  if (colon != std::string::npos) pattern.port = parse_number<std::uint8_t>(text.substr(colon + 1));
  if (pattern.name.empty() || (colon != std::string::npos && !pattern.port)) {
    throw UsageError("'{}' is not a device; write NAME or NAME:PORT, such as mlx5_0:1", text);
  }
  return pattern;
}

}  // namespace

PortSelection select_ports(const NodeModel& model, std::string_view list) {
  std::vector<PortPattern> wanted;
  std::vector<PortPattern> excluded;
  for (const std::string& item : split(list, ",")) {
    (item.starts_with('^') ? excluded : wanted)
        .push_back(parse_port_pattern(item.substr(item.starts_with('^') ? 1 : 0)));
  }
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
  std::erase_if(selection.ports, [&](const Nic& nic) { return any_matches(excluded, nic); });
  return selection;
}

std::string port_name(const Nic& nic) { return nic.is_rdma() ? fmt::format("{}:{}", nic.name, nic.port) : nic.name; }

}  // namespace rdma_probe
