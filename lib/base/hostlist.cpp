#include "base/hostlist.hpp"

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe {
inline namespace base {
namespace {

constexpr std::size_t max_hosts = 262144;
constexpr std::size_t max_name_length = 255;

[[noreturn]] void refuse_hostlist(std::string_view list, std::string_view problem) {
  throw UsageError("bad host list '{}': {}; write it like gpu[01-04,07],login1", printable(list.substr(0, 80)),
                   problem);
}

std::vector<std::string> expand_ranges(std::string_view ranges, std::string_view list) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(ranges, ",")) {
    const std::size_t dash = range.find('-');
    const std::string_view first_text = range.substr(0, dash);
    const auto first = parse_number<std::uint32_t>(first_text);
    const auto last = dash == std::string_view::npos ? first : parse_number<std::uint32_t>(range.substr(dash + 1));
    if (!first || !last || *last < *first || first_text.size() > 20) refuse_hostlist(list, "a range is not LOW-HIGH");
    if (numbers.size() + (*last - *first) >= max_hosts) refuse_hostlist(list, "it names too many hosts");
    for (std::uint64_t n = *first; n <= *last; ++n) numbers.push_back(fmt::format("{:0{}}", n, first_text.size()));
  }
  if (numbers.empty()) refuse_hostlist(list, "the brackets are empty");
  return numbers;
}

// Expands the first name of `rest`, which may hold several bracket groups, and removes it.
std::vector<std::string> take_hosts(std::string_view& rest, std::string_view list) {
  std::vector<std::string> names{""};
  for (;;) {
    const std::size_t stop = std::min(rest.find_first_of("[], \t\n"), rest.size());
    if (names.back().size() + stop > max_name_length) refuse_hostlist(list, "a name is too long");
    for (std::string& name : names) name += rest.substr(0, stop);
    const char delimiter = stop < rest.size() ? rest[stop] : ',';
    rest.remove_prefix(std::min(stop + 1, rest.size()));
    if (delimiter != '[' && delimiter != ']') return names;
    const std::size_t close = rest.find(']');
    if (delimiter == ']' || close == std::string_view::npos) refuse_hostlist(list, "the brackets do not match");
    const auto numbers = expand_ranges(rest.substr(0, close), list);
    rest.remove_prefix(close + 1);
    if (names.size() * numbers.size() > max_hosts) refuse_hostlist(list, "it names too many hosts");
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
  }
}

struct NumberedHost {
  std::string_view prefix;
  std::string_view digits;
  std::uint32_t number = 0;
};

NumberedHost split_number(std::string_view name) {
  const std::size_t digits_at = name.find_last_not_of("0123456789") + 1;
  const auto number = parse_number<std::uint32_t>(name.substr(digits_at));
  if (!number) return {name, {}};
  return {name.substr(0, digits_at), name.substr(digits_at), *number};
}

std::string fold_ranges(const NumberedHost* host, const NumberedHost* end) {
  std::vector<std::string> ranges;
  while (host != end) {
    const NumberedHost* last = host;
    while (last + 1 != end && last[1].digits == fmt::format("{:0{}}", last->number + 1ULL, host->digits.size())) ++last;
    ranges.push_back(last == host ? std::string(host->digits) : fmt::format("{}-{}", host->digits, last->digits));
    host = last + 1;
  }
  return join(ranges, ",");
}

}  // namespace

std::vector<std::string> expand_hostlist(std::string_view list) {
  std::vector<std::string> hosts;
  for (std::string_view rest = list; !rest.empty();) {
    for (std::string& name : take_hosts(rest, list)) {
      if (!name.empty()) hosts.push_back(std::move(name));
    }
    if (hosts.size() > max_hosts) refuse_hostlist(list, "it names too many hosts");
  }
  return hosts;
}

std::string fold_hostlist(std::vector<std::string> names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::vector<NumberedHost> hosts(names.size());
  std::transform(names.begin(), names.end(), hosts.begin(), split_number);
  std::sort(hosts.begin(), hosts.end(), [](const NumberedHost& a, const NumberedHost& b) {
    if (a.prefix != b.prefix) return natural_less(a.prefix, b.prefix);
    return std::tuple(a.digits.size(), a.number) < std::tuple(b.digits.size(), b.number);
  });
  std::vector<std::string> groups;
  for (std::size_t first = 0, end = 0; first < hosts.size(); first = end) {
    const NumberedHost& host = hosts[first];
    for (end = first + 1; end < hosts.size() && !host.digits.empty() && hosts[end].prefix == host.prefix;) ++end;
    groups.push_back(end == first + 1 ? fmt::format("{}{}", host.prefix, host.digits)
                                      : fmt::format("{}[{}]", host.prefix, fold_ranges(&host, hosts.data() + end)));
  }
  return join(groups, ",");
}

}  // namespace base
}  // namespace rdma_probe
