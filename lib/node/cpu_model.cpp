#include "node/cpu_model.hpp"

#include <fmt/format.h>

#include <set>

#include "node/sysfs.hpp"

namespace rdma_probe::node {
namespace {

struct ArmCore {
  unsigned implementer;
  unsigned part;
  const char* name;
};

constexpr ArmCore arm_cores[] = {
    {0x41, 0xd03, "Cortex-A53"},  {0x41, 0xd07, "Cortex-A57"},   {0x41, 0xd08, "Cortex-A72"},
    {0x41, 0xd0b, "Cortex-A76"},  {0x41, 0xd0c, "Neoverse-N1"},  {0x41, 0xd40, "Neoverse-V1"},
    {0x41, 0xd41, "Cortex-A78"},  {0x41, 0xd42, "Cortex-A78AE"}, {0x41, 0xd49, "Neoverse-N2"},
    {0x41, 0xd4f, "Neoverse-V2"}, {0x41, 0xd84, "Neoverse-V3"},  {0x41, 0xd85, "Cortex-X925"},
    {0x41, 0xd87, "Cortex-A725"}, {0x41, 0xd8e, "Neoverse-N3"},  {0x42, 0x516, "ThunderX2"},
    {0x43, 0x0a1, "ThunderX"},    {0x43, 0x0af, "ThunderX2"},    {0x46, 0x001, "A64FX"},
    {0x48, 0xd01, "Kunpeng-920"}, {0x6d, 0xd49, "Cobalt-100"},   {0xc0, 0xac3, "AmpereOne"},
    {0xc0, 0xac4, "AmpereOne"},
};

std::optional<unsigned> hex_value(std::string_view text) {
  return text.starts_with("0x") ? parse_number<unsigned>(text.substr(2), 16) : std::nullopt;
}

}  // namespace

std::string arm_core_name(std::string_view implementer, std::string_view part) {
  const auto maker = hex_value(implementer);
  const auto number = hex_value(part);
  if (!maker || !number) return "";
  for (const ArmCore& core : arm_cores) {
    if (core.implementer == *maker && core.part == *number) return core.name;
  }
  return fmt::format("Arm-0x{:02x}-0x{:03x}", *maker, *number);
}

std::string cpu_model_in_cpuinfo(std::string_view cpuinfo) {
  std::set<std::string> cores;
  constexpr std::string_view marker = "CPU implementer";
  for (std::size_t at = cpuinfo.find(marker); at != std::string_view::npos; at = cpuinfo.find(marker, at + 1)) {
    const std::string_view rest = cpuinfo.substr(at, 400);
    cores.insert(
        arm_core_name(find_field(rest, marker, ':').value_or(""), find_field(rest, "CPU part", ':').value_or("")));
  }
  cores.erase("");
  if (!cores.empty()) return join({cores.begin(), cores.end()}, " + ");
  const auto x86 = find_field(cpuinfo, "model name", ':');
  return x86 ? *x86 : find_field(cpuinfo, "cpu", ':').value_or("");
}

}  // namespace rdma_probe::node
