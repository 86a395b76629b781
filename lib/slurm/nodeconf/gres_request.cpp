#include "nodeconf/gres_request.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace rdma_probe::nodeconf {
namespace {

void add_type(GresRequest& request, const std::string& type, std::uint64_t count) {
  if (to_lower(type) == "no_consume") return;
  const auto known =
      std::find_if(request.types.begin(), request.types.end(), [&](const auto& entry) { return entry.first == type; });
  if (known == request.types.end()) {
    request.types.emplace_back(type, count);
  } else {
    known->second += count;
  }
}

// NAME[:TYPE][:COUNT][(S:SOCKETS)]. A last part that starts with a digit is the count. False where that is no number.
bool add_item(GresRequest& request, const std::string& item) {
  auto parts = split(item.substr(0, item.rfind('(')), ":");
  const bool has_count = std::isdigit(static_cast<unsigned char>(parts.back().front())) != 0;
  const auto count = has_count ? parse_gres_count(parts.back()) : std::optional<std::uint64_t>(1);
  if (!count) return false;
  if (has_count) parts.pop_back();
  request.count += *count;
  for (std::size_t i = 1; i < parts.size(); ++i) add_type(request, parts[i], *count);
  return true;
}

}  // namespace

GresRequest requested_gres(const SlurmLine& node_line, const std::string& name, ConfigCheck& check) {
  GresRequest request{name};
  for (const std::string& item : split(node_line.find("Gres").value_or(""), ",")) {
    if (item == name) {
      request.count = 1;
      break;
    }
    if (!item.starts_with(name + ":")) continue;
    if (item.find('(') != std::string::npos && to_lower(item).find("(s:") == std::string::npos) {
      check.note(node_line.place, "Slurm reads {} only up to its bracket", item);
    }
    if (add_item(request, item)) continue;
    check.note(node_line.place, "{} is not NAME[:TYPE]:COUNT, so Slurm passes over it and what follows", item);
    break;
  }
  std::uint64_t typed = 0;
  for (const auto& entry : request.types) typed += entry.second;
  if (!request.types.empty() && request.count > typed) {
    check.fault(node_line.place, "Gres has {} with and without a type, so slurmd would not start", name);
  }
  return request;
}

std::optional<std::uint64_t> parse_gres_count(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  auto count = parse_number<std::uint64_t>(text.substr(0, digits));
  const std::string suffix = to_lower(text.substr(digits));
  if (!count || suffix.empty()) return count;
  const std::size_t power = std::string_view("kmgtp").find(suffix.front()) + 1;
  const std::string unit = suffix.substr(1);
  if (power == 0 || (!unit.empty() && unit != "ib" && unit != "b")) return std::nullopt;
  for (std::size_t i = 0; i < power; ++i) {
    if (*count > UINT64_MAX >> 10) return std::nullopt;
    *count *= unit == "b" ? 1000 : 1024;
  }
  return count;
}

}  // namespace rdma_probe::nodeconf
