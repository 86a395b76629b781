#include "collective/log.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace rdma_probe::collective {
namespace {

constexpr std::size_t most_line_bytes = 300;

std::optional<std::string_view> after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == std::string_view::npos ? std::nullopt : std::optional(text.substr(at + mark.size()));
}

std::string_view up_to(std::string_view text, const char* ends) { return text.substr(0, text.find_first_of(ends)); }

std::string brief(std::string_view text) { return printable(trim(text).substr(0, most_line_bytes)); }

// "eth0:10.0.0.1<0>", "eth0:1:10.0.0.1<0>" for an alias, or "eth0:fe80::1%eth0<0>".
void read_bootstrap(NcclLog& log, std::string_view text) {
  const std::string_view both = up_to(trim(text), "%<");
  const std::size_t colon =
      both.find('.', both.rfind(':')) != std::string_view::npos ? both.rfind(':') : both.find(':');
  if (colon == std::string_view::npos) return;
  log.interface = both.substr(0, colon);
  log.address = both.substr(colon + 1);
}

// "[0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB ...". Some releases write merged ports as "[0]={[0] mlx5_0:1/IB, ...}".
void read_ports(NcclLog& log, std::string_view text) {
  log.nics.clear();
  std::optional<int> device;
  bool merged = false;
  for (const std::string& word : split(up_to(text, ";"), " ,")) {
    if (word.starts_with('[') && !merged) device = parse_number<int>(up_to(std::string_view(word).substr(1), "]"));
    merged = (merged || word.find('{') != std::string::npos) && !word.ends_with('}');
    const std::string port(up_to(std::string_view(word).substr(word.rfind(']') + 1), "/"));
    if (!device || port.find(':') == std::string::npos) continue;
    log.nics.push_back(port);
    std::vector<std::string>& ports = log.devices[*device];
    const auto is_it = [&](const std::string& each) { return each == port || each == up_to(port, ":"); };
    if (std::none_of(ports.begin(), ports.end(), is_it)) ports.push_back(port);
  }
}

// "IB/4(0)/GDRDMA", where the number in parentheses is a rank that relays.
void read_channel(NcclLog& log, std::string_view route, bool sends) {
  ++log.network_channels;
  if (after(route, "/GDRDMA")) ++log.gpudirect_channels;
  const auto device = parse_number<int>(trim(up_to(after(route, "/").value_or(""), "(/ ")));
  if (device && sends) log.sending_devices.insert(*device);
}

void read_information(NcclLog& log, std::string_view text) {
  if (const auto route = after(text, " via NET/")) return read_channel(log, *route, after(text, "[send]").has_value());
  if (const auto rest = text.starts_with("Bootstrap") ? after(text, ": Using ") : std::nullopt)
    return read_bootstrap(log, *rest);
  if (const auto ports = after(text, "NET/IB : Using")) return read_ports(log, *ports);
  if (const auto name = after(text, "Using network ")) log.network = brief(*name);
  if (const auto made = after(text, "Made virtual device [")) {
    const auto device = parse_number<int>(up_to(*made, "]"));
    if (device) log.devices[*device] = split(up_to(after(*made, "name=").value_or(""), " "), "+");
  }
  for (const char* mark : {"Selected provider is ", "Selected Provider is "}) {
    if (const auto name = after(text, mark)) log.provider = brief(up_to(*name, " ,;"));
  }
  const bool lacks_plugin =
      text.starts_with("NET/Plugin") && (after(text, "Could not find") || after(text, "No plugin found"));
  if ((lacks_plugin || after(text, "NET/IB : No device found") || after(text, "Failed to open libibverbs")) &&
      std::count(log.remarks.begin(), log.remarks.end(), brief(text)) == 0)
    log.remarks.push_back(brief(text));
}

}  // namespace

void NcclLog::read(std::string_view lines) {
  for (const std::string& line : split(lines, "\r\n")) {
    if (const auto information = after(line, "NCCL INFO ")) {
      read_information(*this, *information);
    } else if (const auto warning = after(line, "NCCL WARN ")) {
      if (first_warning.empty()) first_warning = brief(*warning);
    } else {
      last_other_line = brief(line);
    }
  }
}

void NcclLog::begin_communicator() {
  network_channels = gpudirect_channels = 0;
  sending_devices.clear();
  first_warning.clear();
}

std::vector<std::string> NcclLog::sending_nics() const {
  std::set<std::string> names;
  for (const int device : sending_devices) {
    if (const auto found = devices.find(device); found != devices.end() && network != "Socket") {
      for (const std::string& port : found->second) names.emplace(up_to(port, ":"));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace rdma_probe::collective
