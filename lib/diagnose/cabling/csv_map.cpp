#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cabling/descriptions.hpp"
#include "cabling/formats.hpp"
#include "cabling/map_lines.hpp"

namespace rdma_probe::cabling {
namespace {

constexpr auto map_columns = std::to_array<std::string_view>({"node", "device", "switch", "port"});
// Room for a title, a `sep=` line and comments above the header.
constexpr std::size_t max_lines_before_header = 50;
constexpr std::size_t max_row_bytes = 65536;
constexpr std::size_t max_name_bytes = 255;

using CsvRow = std::vector<std::string>;

// Removes one row from `text`; a quoted cell may span lines. Absent when a quote is not closed or the row is too long.
std::optional<CsvRow> take_row(std::string_view& text, char separator) {
  CsvRow row(1);
  bool quoted = false;
  std::size_t at = 0;
  for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
    if (at == max_row_bytes) return std::nullopt;
    const char c = text[at];
    if (quoted && text.substr(at).starts_with("\"\"")) {
      row.back() += text[++at];
    } else if (c == '"' && (quoted || trim(row.back()).empty())) {
      quoted = !quoted;
    } else if (c == separator && !quoted) {
      row.emplace_back();
    } else {
      row.back() += c;
    }
  }
  if (quoted) return std::nullopt;
  text.remove_prefix(std::min(at + 1, text.size()));
  for (std::string& cell : row) cell = std::string(trim(cell));
  return row;
}

struct CsvHeader {
  char separator = ',';
  std::array<std::size_t, map_columns.size()> places{};
  std::vector<std::string> absent;
  std::string repeated;
};

CsvHeader read_header(std::string_view line, char separator) {
  CsvRow names = take_row(line, separator).value_or(CsvRow{});
  for (std::string& name : names) name = to_lower(name);
  CsvHeader header{separator};
  for (std::size_t column = 0; column < map_columns.size(); ++column) {
    header.places[column] = std::find(names.begin(), names.end(), map_columns[column]) - names.begin();
    const auto uses = std::count(names.begin(), names.end(), map_columns[column]);
    if (uses == 0) header.absent.emplace_back(map_columns[column]);
    if (uses > 1) header.repeated = map_columns[column];
  }
  return header;
}

struct PortCell {
  int number = unnumbered_port;
  std::string_view name;
};

// "12", "port 12" or a spreadsheet's "12.0"; or any name that a switch gives, such as "swp12" or "et-0/0/17:2".
std::optional<PortCell> parse_switch_port(std::string_view cell) {
  constexpr std::string_view digits = "0123456789";
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const std::string_view word(cell.begin(), std::find_if_not(cell.begin(), cell.end(), is_letter));
  const std::string_view rest = trim(cell.substr(word.size()));
  const std::size_t point = std::min(rest.find_first_of(".,"), rest.size());
  const bool is_whole = rest.find_first_not_of('0', point + 1) == std::string_view::npos;
  const auto number = is_whole ? parse_number<std::uint16_t>(rest.substr(0, point)) : std::nullopt;
  if (number) return PortCell{*number, word.empty() || to_lower(word) == "port" ? "" : cell};
  // A figure that is no port's number, a word such as "n/a", or a name that breaks off.
  if (cell.find_first_not_of("0123456789.,-") == std::string_view::npos) return std::nullopt;
  if (cell.find_first_of(digits) == std::string_view::npos) return std::nullopt;
  if (std::string_view("/:.-").find(cell.back()) != std::string_view::npos) return std::nullopt;
  return PortCell{.name = cell};
}

class CsvMapReader {
 public:
  CsvMapReader(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  bool find_header() {
    std::string separators = ",;\t|";
    while (!rest_.empty() && line_ < max_lines_before_header) {
      ++line_;
      const std::string_view line = take_line(rest_).substr(0, max_row_bytes);
      if (line.size() == 5 && to_lower(line).starts_with("sep=")) separators += line.back();
      for (const char separator : separators) {
        header_ = read_header(line, separator);
        if (header_.absent.size() > 2 || (line.starts_with('#') && !header_.absent.empty())) continue;
        if (!header_.absent.empty()) {
          refuse(fmt::format("the header has no column {}; name the columns node, device, switch and port",
                             join(header_.absent, " or ")));
        }
        if (!header_.repeated.empty()) refuse(fmt::format("two columns are named {}; rename one", header_.repeated));
        return true;
      }
    }
    return false;
  }

  Wiring read_rows() {
    for (std::size_t next_line = line_ + 1; !rest_.empty();) {
      line_ = next_line++;
      if (rest_.starts_with('#') || rest_.starts_with('\n') || rest_.starts_with("```")) {
        take_line(rest_);
        continue;
      }
      const std::string_view before = rest_;
      const auto row = take_row(rest_, header_.separator);
      if (!row) refuse("a quote is not closed, or the row is over 64 KiB; save the whole table as CSV again");
      next_line += std::count(before.begin(), before.end() - rest_.size() - 1, '\n');
      add_row(*row);
    }
    if (wiring_.host_links.empty()) refuse("the table has no NIC; add a row for each, like gpu01,mlx5_0,leaf1,7");
    return std::move(wiring_);
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    throw UsageError("{}: line {}: {}", origin_, line_, problem);
  }

  void add_row(const CsvRow& row) {
    if (std::all_of(row.begin(), row.end(), [](const std::string& cell) { return cell.empty(); })) return;
    std::array<std::string_view, map_columns.size()> cells;
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const std::size_t place = header_.places[column];
      if (place >= row.size() || row[place].empty()) {
        refuse(fmt::format("the row has no {}{}; complete it or remove it", map_columns[column],
                           rest_.empty() && place >= row.size() ? ", so the table may be cut short" : ""));
      }
      if (row[place].size() > max_name_bytes) {
        refuse(fmt::format("the {} is over {} bytes; shorten it", map_columns[column], max_name_bytes));
      }
      cells[column] = row[place];
    }
    const auto [node, device, leaf, port] = cells;
    if (to_lower(node) == "node" && to_lower(port) == "port") return;  // tables that were joined
    const std::size_t colon = device.find(':');
    const auto nic_port = colon == std::string_view::npos ? 1 : parse_number<std::uint8_t>(device.substr(colon + 1));
    if (!nic_port || *nic_port == 0 || colon == 0) {
      refuse(fmt::format("'{}' is no device; write it like mlx5_0, or mlx5_0:2 for a second port", excerpt(device)));
    }
    const auto switch_port = parse_switch_port(port);
    if (!switch_port) {
      refuse(fmt::format("'{}' is no port; give the switch port's number or its whole name, like 7 or Ethernet17/2",
                         excerpt(port)));
    }
    add_link({.node = printable(short_host_name(node)),
              .device = printable(device.substr(0, colon)),
              .port = *nic_port,
              .leaf = switch_named(printable(leaf)),
              .switch_port = switch_port->number,
              .switch_port_name = printable(switch_port->name)});
  }

  SwitchIndex switch_named(const std::string& name) {
    const auto [known, is_new] = switches_.try_emplace(to_lower(name), wiring_.switches.size());
    if (is_new) wiring_.switches.push_back({name});
    return known->second;
  }

  void add_link(HostLink link) {
    const auto [known, is_new] =
        nics_.try_emplace(to_lower(link.node + '\n' + link.label()), wiring_.host_links.size(), line_);
    if (!is_new) {
      const HostLink& first = wiring_.host_links[known->second.first];
      const bool is_same_port = link.switch_port == unnumbered_port
                                    ? to_lower(first.switch_port_name) == to_lower(link.switch_port_name)
                                    : first.switch_port == link.switch_port;
      if (first.leaf == link.leaf && is_same_port) return;
      refuse(fmt::format("line {} has {} {} on another switch port; remove one, or write a second port like {}:2",
                         known->second.second, link.node, link.label(), link.device));
    }
    if (nics_.size() > max_map_entries) {
      refuse(fmt::format("more than the limit of {} NICs; give one cluster at a time", max_map_entries));
    }
    wiring_.host_links.push_back(std::move(link));
  }

  std::string_view rest_;
  std::string_view origin_;
  std::size_t line_ = 0;
  CsvHeader header_;
  Wiring wiring_{.format = MapFormat::csv};
  std::unordered_map<std::string, SwitchIndex> switches_;
  std::unordered_map<std::string, std::pair<std::size_t, std::size_t>> nics_;  // each one's index and line
};

}  // namespace

std::optional<Wiring> parse_csv_map(std::string_view text, std::string_view origin) {
  CsvMapReader reader(text, origin);
  if (!reader.find_header()) return std::nullopt;
  return reader.read_rows();
}

}  // namespace rdma_probe::cabling
