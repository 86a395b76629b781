#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "gpu_nic/layout.hpp"

namespace rdma_probe::gpu_nic {
namespace {

constexpr std::string_view word_characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
constexpr std::size_t max_ifname_bytes = 15;

// As much of protobuf's text format as the file's three messages can use. libprotobuf would add a code generator to
// the build and a large library to every prolog.
class TextProtoReader {
 public:
  using FieldReader = std::function<void(std::string_view name)>;

  TextProtoReader(std::string_view text, std::string_view origin) : text_(text), origin_(origin) {}

  void document(const FieldReader& read_field) {
    while (peek() != end_of_text) field(read_field);
  }

  // After a field's name: one message, or a list of them. `begin` is called before the fields of each.
  void messages(const std::function<void()>& begin, const FieldReader& read_field) {
    take(':');
    one_or_list([&] {
      const char close = take('<') ? '>' : '}';
      if (close == '}') expect('{');
      begin();
      while (!take(close)) field(read_field);
    });
  }

  void numbers(std::vector<std::uint32_t>& values) {
    expect(':');
    one_or_list([&] { values.push_back(number<std::uint32_t>()); });
  }

  template <class T>
  void single(std::optional<T>& value) {
    if (value) fail("this field is given twice");
    expect(':');
    value = number<T>();
  }

  void single(std::string& value) {
    if (!value.empty()) fail("this field is given twice");
    expect(':');
    if (!at_quote()) fail("expected text in quotes");
    while (at_quote()) {
      const auto close = text_.find_first_of(std::string{text_[at_], '\n'}, at_ + 1);
      if (close == std::string_view::npos || text_[close] == '\n') fail("the quote is not closed");
      value += text_.substr(at_ + 1, close - at_ - 1);
      at_ = close + 1;
      token_end_ = at_;
    }
  }

  [[noreturn]] void fail(std::string_view problem) const { fail_at(token_end_, problem); }
  [[noreturn]] void unknown(std::string_view name) const { fail(fmt::format("'{}' is not a field here", name)); }

 private:
  static constexpr int end_of_text = -1;

  [[noreturn]] void fail_at(std::size_t offset, std::string_view problem) const {
    throw UsageError("{}:{}: {}", origin_, 1 + std::count(text_.begin(), text_.begin() + offset, '\n'), problem);
  }

  [[noreturn]] void fail_for_lack_of(std::string_view expected) {
    if (peek() == end_of_text) fail("the file ends too early");
    fail_at(at_, fmt::format("expected {}, not '{}'", expected, printable(text_.substr(at_, 1))));
  }

  // The next character that is neither blank nor in a comment.
  int peek() {
    for (;;) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n\f\v", at_), text_.size());
      if (at_ == text_.size()) return end_of_text;
      if (text_[at_] != '#') return static_cast<unsigned char>(text_[at_]);
      at_ = text_.find('\n', at_);
    }
  }

  bool at_quote() { return peek() == '"' || peek() == '\''; }

  bool take(char symbol) {
    if (peek() != symbol) return false;
    token_end_ = ++at_;
    return true;
  }

  void expect(char symbol) {
    if (!take(symbol)) fail_for_lack_of(fmt::format("'{}'", symbol));
  }

  std::string_view word(std::string_view expected) {
    peek();
    const std::string_view found = text_.substr(at_, text_.find_first_not_of(word_characters, at_) - at_);
    if (found.empty()) fail_for_lack_of(expected);
    token_end_ = at_ += found.size();
    return found;
  }

  template <class T>
  T number() {
    const std::string digits = to_lower(word("a number"));
    const auto value = digits.starts_with("0x") ? parse_number<T>(digits.substr(2), 16)
                                                : parse_number<T>(digits, digits.starts_with('0') ? 8 : 10);
    if (!value) fail(fmt::format("'{}' is not a whole number in range", digits));
    return *value;
  }

  void field(const FieldReader& read_field) {
    read_field(word("a field's name"));
    if (!take(',')) take(';');
  }

  void one_or_list(const std::function<void()>& read_value) {
    if (!take('[')) return read_value();
    if (take(']')) return;
    do {
      read_value();
    } while (take(','));
    expect(']');
  }

  std::string_view text_;
  std::string_view origin_;
  std::size_t at_ = 0;
  std::size_t token_end_ = 0;
};

void read_gpu_field(TextProtoReader& reader, std::string_view name, GpuQueues& gpu) {
  if (name == "gpu_pci_addr") return reader.single(gpu.gpu_pci_addr);
  if (name == "queue_ids") return reader.numbers(gpu.queue_ids);
  reader.unknown(name);
}

void read_nic_field(TextProtoReader& reader, std::string_view name, NicQueues& nic) {
  if (name == "nic_pci_addr") return reader.single(nic.nic_pci_addr);
  if (name == "gpu_infos") {
    return reader.messages([&] { nic.gpu_infos.emplace_back(); },
                           [&](std::string_view inner) { read_gpu_field(reader, inner, nic.gpu_infos.back()); });
  }
  if (name != "ifname") reader.unknown(name);
  reader.single(nic.ifname);
  if (nic.ifname.size() > max_ifname_bytes || nic.ifname.starts_with('-') ||
      nic.ifname.find_first_not_of(word_characters) != std::string::npos) {
    reader.fail(fmt::format("'{}' is not an interface name", printable(nic.ifname)));
  }
}

void read_layout_field(TextProtoReader& reader, std::string_view name, GpuNicLayout& layout) {
  if (name == "max_rx_rules") return reader.single(layout.max_rx_rules);
  if (name == "rss_set_size") return reader.single(layout.rss_set_size);
  if (name == "tcpd_queue_size") return reader.single(layout.tcpd_queue_size);
  if (name == "rx_pool_size") return reader.single(layout.rx_pool_size);
  if (name != "gpu_rxq_configs") reader.unknown(name);
  auto& nics = layout.gpu_rxq_configs;
  reader.messages([&] { nics.emplace_back(); },
                  [&](std::string_view inner) { read_nic_field(reader, inner, nics.back()); });
}

template <class T>
std::string number_line(std::string_view name, const std::optional<T>& value) {
  return value ? fmt::format("{}: {}\n", name, *value) : "";
}

}  // namespace

GpuNicLayout parse_gpu_nic_layout(std::string_view text, std::string_view origin) {
  GpuNicLayout layout;
  TextProtoReader reader(text, origin);
  reader.document([&](std::string_view name) { read_layout_field(reader, name, layout); });
  if (layout.gpu_rxq_configs.empty()) throw UsageError("{} has no gpu_rxq_configs entry", origin);
  for (const NicQueues& nic : layout.gpu_rxq_configs) {
    if (nic.ifname.empty()) throw UsageError("{} has a gpu_rxq_configs entry without an ifname", origin);
  }
  return layout;
}

std::string format_gpu_nic_layout(const GpuNicLayout& layout) {
  std::string text;
  for (const NicQueues& nic : layout.gpu_rxq_configs) {
    text += "gpu_rxq_configs {\n";
    for (const GpuQueues& gpu : nic.gpu_infos) {
      text += fmt::format("  gpu_infos {{\n    gpu_pci_addr: \"{}\"\n", gpu.gpu_pci_addr);
      for (const std::uint32_t queue : gpu.queue_ids) text += fmt::format("    queue_ids: {}\n", queue);
      text += "  }\n";
    }
    text += fmt::format("  nic_pci_addr: \"{}\"\n  ifname: \"{}\"\n}}\n", nic.nic_pci_addr, nic.ifname);
  }
  return text + number_line("max_rx_rules", layout.max_rx_rules) + number_line("rss_set_size", layout.rss_set_size) +
         number_line("tcpd_queue_size", layout.tcpd_queue_size) + number_line("rx_pool_size", layout.rx_pool_size);
}

}  // namespace rdma_probe::gpu_nic
