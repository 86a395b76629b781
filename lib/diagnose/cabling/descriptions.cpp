#include "cabling/descriptions.hpp"

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"

namespace rdma_probe::cabling {
namespace {

// A managed switch says "MF0;NAME:MODEL/U1", and one chip of a director "MF0;NAME:MODEL/L03/U1".
std::string given_switch_name(std::string_view description) {
  const std::size_t colon = description.rfind(':');
  if (!description.starts_with("MF0;") || colon == std::string_view::npos) return std::string(trim(description));
  const std::string_view slot = description.substr(std::min(description.find('/', colon), description.size()));
  return fmt::format("{}{}", description.substr(4, colon - 4), slot == "/U1" ? "" : slot);
}

bool has_digit(std::string_view word) { return word.find_first_of("0123456789") != std::string_view::npos; }

// Until its host sets one, an adapter has its firmware's description: "MT4129 ConnectX7   Mellanox Technologies".
bool names_a_host(const std::vector<std::string>& words) {
  if (words.empty() || short_host_name(words[0]) == "localhost" || words[0] == "(none)") return false;
  if (words.size() == 1) return true;
  return has_digit(words[1]) && !words[1].starts_with("ConnectX") && !words[1].starts_with("BlueField") &&
         words.back() != "Technologies";
}

}  // namespace

std::string_view short_host_name(std::string_view name) {
  return name.find_first_not_of("0123456789.") == std::string_view::npos ? name : name.substr(0, name.find('.'));
}

void name_switches(std::vector<Switch>& switches) {
  std::unordered_map<std::string, int> uses;
  for (Switch& each : switches) {
    each.name = given_switch_name(each.name);
    ++uses[each.name];
  }
  std::unordered_set<std::string> taken;
  for (Switch& each : switches) {
    if (each.name.empty() || uses[each.name] > 1) {
      each.name = fmt::format("{}-{:016x}", each.name.empty() ? "S" : each.name, each.guid);
    }
    if (taken.contains(each.name)) each.name += fmt::format("-{}", &each - switches.data());
    while (!taken.insert(each.name).second) each.name += '+';
  }
}

void name_hosts(std::vector<HostLink>& links) {
  std::unordered_set<std::string> seen;
  std::unordered_set<std::string> shared_names;
  for (HostLink& link : links) {
    const std::vector<std::string> words = split(link.description, " ");
    if (!names_a_host(words)) continue;
    link.node = short_host_name(words[0]);
    if (words.size() == 1) continue;
    link.device = words[1];
    if (!seen.insert(link.node + ' ' + link.label()).second) shared_names.insert(link.node);
  }
  for (HostLink& link : links) {
    if (shared_names.contains(link.node)) link.node.clear();
  }
}

}  // namespace rdma_probe::cabling
