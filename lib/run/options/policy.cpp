#include "options/policy.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::options {

void read_policy(const std::vector<ConfigEntry>& entries, Policy& policy) {
  for (const ConfigEntry& entry : entries) {
    if (entry.section != "judge") continue;
    std::vector<std::string> keys;
    policy.visit_fields([&](std::string_view name, double& value) {
      if (keys.emplace_back(name) != entry.name()) return;
      const std::optional<double> number = parse_number<double>(trim(entry.value));
      const auto [above, most] = policy_range(name);
      if (!number || *number <= above || *number > most) {
        throw UsageError("{}: '{}' is not a number above {} and at most {}; the default is {}", entry.place,
                         printable(entry.value), above, most, value);
      }
      value = *number;
    });
    if (std::count(keys.begin(), keys.end(), entry.name()) == 0) {
      throw UsageError("{}: unknown key; the keys are {}", entry.place, join(keys, " "));
    }
  }
}

}  // namespace rdma_probe::options
