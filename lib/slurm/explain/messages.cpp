#include "explain/messages.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "explain/key_search.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
// How far a message's line is read before and after its key.
constexpr std::size_t longest_head = 512;
constexpr std::size_t longest_tail = 1024;

constexpr bool is_numeral(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_in_name(char c) { return is_letter(c) || is_numeral(c) || c == '.' || c == '-' || c == '_'; }
constexpr bool is_in_address(char c) { return is_in_name(c) || c == ':' || c == '%'; }
constexpr bool is_in_list(char c) { return is_in_name(c) || c == '[' || c == ']' || c == ','; }
constexpr bool is_in_aliases(char c) { return is_in_address(c) || c == ' ' || c == ','; }
constexpr bool is_in_number(char c) { return is_numeral(c) || c == '-'; }

using Class = bool (*)(char);

std::string_view take_front(std::string_view& text, Class belongs) {
  const std::string_view taken = text.substr(0, std::find_if_not(text.begin(), text.end(), belongs) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view take_back(std::string_view& text, Class belongs) {
  const std::string_view taken = text.substr(text.rend() - std::find_if_not(text.rbegin(), text.rend(), belongs));
  text.remove_suffix(taken.size());
  return taken;
}

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

bool skip_back(std::string_view& text, std::string_view end) {
  if (!text.ends_with(end)) return false;
  text.remove_suffix(end.size());
  return true;
}

void skip_blanks(std::string_view& text) {
  take_front(text, [](char c) { return c == ' '; });
}

Number count_at_front(std::string_view& text) { return parse_number<std::int32_t>(take_front(text, is_numeral)); }

struct Field {
  std::string_view name;
  Class belongs;
  Number Message::*number = nullptr;
  std::string_view Message::*word = nullptr;

  void store(std::string_view text, Message& message) const {
    if (word != nullptr) {
      message.*word = text;
    } else {
      message.*number = parse_number<std::int32_t>(text);
    }
  }
};

constexpr Field message_fields[] = {
    {"rank", is_numeral, &Message::rank},
    {"task", is_numeral, &Message::task},
    {"pid", is_numeral, &Message::pid},
    {"local_rank", is_numeral, &Message::local_rank},
    {"world", is_numeral, &Message::world},
    {"status", is_in_number, &Message::status},
    {"signal_number", is_numeral, &Message::signal_number},
    {"enqueued", is_in_number, &Message::enqueued},
    {"completed", is_in_number, &Message::completed},
    {"peer_lid", is_numeral, &Message::peer_lid},
    {"host", is_in_name, nullptr, &Message::host},
    {"type", is_in_name, nullptr, &Message::type},
    {"signal", is_letter, nullptr, &Message::signal},
    {"hosts", is_in_list, nullptr, &Message::hosts},
    {"tasks", is_in_list, nullptr, &Message::tasks},
    {"device", is_in_address, nullptr, &Message::device},
    {"address", is_in_address, nullptr, &Message::address},
    {"aliases", is_in_aliases, nullptr, &Message::aliases},
    {"peer", is_in_address, nullptr, &Message::peer},
    {"peer_gid", is_in_address, nullptr, &Message::peer_gid},
};

// Plain text, and what comes before it.
struct Piece {
  const Field* field = nullptr;
  bool after_any_text = false;
  std::string_view text;
  bool ends_line = false;
};
using Part = std::vector<Piece>;

struct Form {
  const Pattern* pattern;
  Part needed;
  std::vector<Part> others;
};

Part parse_part(std::string_view form) {
  Part part;
  while (!form.empty()) {
    Piece& piece = part.emplace_back();
    piece.after_any_text = skip(form, "*");
    if (skip(form, "{")) {
      const std::string_view name = take_front(form, is_in_name);
      piece.field = std::ranges::find(message_fields, name, &Field::name);
      if (piece.field == std::end(message_fields) || !skip(form, "}")) throw Error("no field is called '{}'", name);
    }
    piece.text = take_front(form, [](char c) { return c != '*' && c != '{' && c != '$'; });
    piece.ends_line = skip(form, "$");
  }
  return part;
}

Form parse_form(const Pattern& pattern) {
  std::string_view rest = pattern.form;
  const auto next_part = [&] { return parse_part(take_front(rest, [](char c) { return c != '|'; })); };
  Form form{&pattern, next_part()};
  while (skip(rest, "|")) form.others.push_back(next_part());
  return form;
}

// Programs pad their columns, so a blank in a form stands for any number of them.
bool skip_text(std::string_view& rest, std::string_view text) {
  for (const char c : text) {
    if (c != ' ' && rest.starts_with(' ') && rest.data()[-1] == ' ') skip_blanks(rest);
    if (!rest.starts_with(c)) return false;
    rest.remove_prefix(1);
  }
  return true;
}

// A word may hold the first characters of the text after it, as "mlx5_0:1: " does. Where none follows, a word that
// runs into other output is not whole.
bool take_field(const Piece& piece, std::string_view& rest, Message& message) {
  skip_blanks(rest);
  std::string_view after = rest;
  std::size_t length = take_front(after, piece.field->belongs).size();
  if (piece.text.empty() && !after.empty() && std::string_view(" ,]").find(after.front()) == nowhere) return false;
  const auto goes_on = [&](std::string_view following) { return skip_text(following, piece.text); };
  while (length > 0 && !goes_on(rest.substr(length))) --length;
  if (length == 0) return false;
  piece.field->store(rest.substr(0, length), message);
  rest.remove_prefix(length);
  return true;
}

// `rest` follows the text of the piece before `first`.
bool fits(const Part& part, std::size_t first, std::string_view rest, Message& message) {
  for (std::size_t i = first; i < part.size(); ++i) {
    const Piece& piece = part[i];
    if (piece.after_any_text) {
      const std::size_t at = rest.find(piece.text);
      if (at == nowhere) return false;
      rest.remove_prefix(at + piece.text.size());
    } else if ((piece.field != nullptr && !take_field(piece, rest, message)) || !skip_text(rest, piece.text)) {
      return false;
    }
  }
  return !part.back().ends_line || trim(rest).empty();
}

// Where another process's message has cut into this one, it ends.
std::string_view own_part(std::string_view tail) {
  for (const std::string_view start : {"[rank", "NCCL WARN ", "NCCL INFO "}) tail = tail.substr(0, tail.find(start));
  return tail;
}

void read_other_parts(const Form& form, std::string_view tail, Message& message) {
  if (!form.others.empty()) tail = own_part(tail);
  for (const Part& part : form.others) {
    const std::string_view start = part.front().text;
    for (std::size_t at = tail.find(start); at != nowhere; at = tail.find(start, at + 1)) {
      Message tried = message;
      if (!fits(part, 1, tail.substr(at + start.size()), tried)) continue;
      message = tried;
      break;
    }
  }
}

struct Writer {
  Number rank, task, pid;
  std::string_view host;
  std::size_t prefix_end = 0;
};

// The prefix around one opening bracket: PyTorch's "[rank3]:", mpirun's "[1,3]<stderr>:", UCX's "[host:pid:0:tid]",
// or NCCL's "host:pid:tid [gpu] ". Its start is the result.
std::optional<std::size_t> read_prefix(std::string_view head, std::size_t bracket, Writer& writer) {
  std::string_view before = head.substr(0, bracket);
  std::string_view after = head.substr(bracket + 1);
  const std::string_view word = take_front(after, is_in_name);
  if (std::string_view number = word; skip(number, "rank") && skip(after, "]:")) {
    writer.rank = count_at_front(number);
  } else if (skip(after, ",")) {
    writer.rank = count_at_front(after);
    if (!skip(after, "]<stdout>:") && !skip(after, "]<stderr>:")) writer.rank.reset();
  } else if (!word.empty() && is_letter(word.front()) && skip(after, ":")) {
    writer.pid = count_at_front(after);
    skip_blanks(after);
    if (writer.pid && skip(after, ":")) writer.host = word;
  } else if (skip(after, "] ") && skip_back(before, " ") && !take_back(before, is_numeral).empty() &&
             skip_back(before, ":")) {
    writer.pid = parse_number<std::int32_t>(take_back(before, is_numeral));
    if (writer.pid && skip_back(before, ":")) writer.host = take_back(before, is_in_name);
  }
  if (!writer.rank && writer.host.empty()) return std::nullopt;
  writer.prefix_end = head.size() - after.size();
  return before.size();
}

// Only the last prefix counts: what comes before it may be the start of another process's line.
Writer writer_of(std::string_view head) {
  Writer labelled;
  std::string_view text = head;
  skip_blanks(text);
  if (const Number label = count_at_front(text); label && skip(text, ": "))
    labelled = {.task = label, .prefix_end = head.size() - text.size()};
  if (std::string_view before = head.substr(0, head.rfind(": during this job, ")); before.size() < head.size()) {
    const std::string_view host = take_back(before, is_in_name);
    if (before.ends_with("rdma-probe: ")) return {.host = host};
  }
  for (std::size_t bracket = head.rfind('['); bracket != nowhere; bracket = head.substr(0, bracket).rfind('[')) {
    Writer writer;
    const auto start = read_prefix(head, bracket, writer);
    if (!start) continue;
    if (*start == labelled.prefix_end) writer.task = labelled.task;
    return writer;
  }
  return labelled;
}

// PyTorch's "[PG ID 2 PG GUID 5 Rank 3]", "[PG 2 Rank 3]" or "[Rank 3]". The rank is the group's own, and so only
// stands in for the prefix that releases before 2.2 lack.
void read_process_group(std::string_view head, Message& message) {
  if (const std::size_t at = head.rfind("[PG "); at != nowhere) {
    std::string_view rest = head.substr(at + 4);
    skip(rest, "ID ");
    message.in_default_group = count_at_front(rest) == 0;
  }
  const std::size_t at = head.rfind("Rank ");
  if (message.rank || !message.in_default_group || at == nowhere) return;
  std::string_view rest = head.substr(at + 5);
  if (const Number rank = count_at_front(rest); rest.starts_with(']')) message.rank = rank;
}

void add_writer(std::string_view head, Message& message) {
  const Writer writer = writer_of(head);
  const std::string_view rest = trim(head.substr(writer.prefix_end));
  message.opens_line = rest.empty() || rest.ends_with("]:");
  // A launcher's report is about another process, and may follow any process's unfinished line.
  using enum Meaning;
  const Meaning meaning = message.pattern->meaning;
  if (std::ranges::count(std::array{exited, killed_for_memory, node_failed, daemon_lost}, meaning) > 0) return;
  if (std::ranges::count(std::array{summary_root, summary_host, summary_rank, summary_exit}, meaning) > 0) {
    if (message.opens_line) message.task = writer.task;
    return;
  }
  if (!message.rank) message.rank = writer.rank;
  if (!message.task) message.task = writer.task;
  if (!message.pid) message.pid = writer.pid;
  if (message.host.empty()) message.host = writer.host;
  if (meaning != place) read_process_group(head, message);
}

std::optional<Message> read_message(const Form& form, std::string_view head, std::string_view tail) {
  Message message{.pattern = form.pattern};
  if (!fits(form.needed, 1, tail, message)) return std::nullopt;
  read_other_parts(form, tail, message);
  const Piece& key = form.needed.front();
  message.quote = {head.data(), head.size() + key.text.size() + tail.size()};
  if (key.field != nullptr) key.field->store(take_back(head, key.field->belongs), message);
  // Releases of NCCL that do not name the device have a colon in its place.
  if (message.device == ":") message.device = {};
  add_writer(head, message);
  return message;
}

struct FormIndex {
  std::vector<std::vector<Form>> forms_by_key;
  KeySearch search;
};

FormIndex index_forms() {
  std::vector<std::string_view> keys;
  std::vector<std::vector<Form>> forms;
  for (const Pattern& pattern : patterns()) {
    Form form = parse_form(pattern);
    const std::size_t key = std::ranges::find(keys, form.needed.front().text) - keys.begin();
    if (key == keys.size()) keys.push_back(form.needed.front().text);
    forms.resize(keys.size());
    forms[key].push_back(std::move(form));
  }
  return {std::move(forms), KeySearch(std::move(keys))};
}

// A progress bar's carriage return ends a line too.
std::string_view head_before(std::string_view text, std::size_t at) {
  std::string_view head = text.substr(at - std::min(at, longest_head), std::min(at, longest_head));
  for (const char end : {'\n', '\r'}) {
    if (const void* found = memrchr(head.data(), end, head.size()))
      head.remove_prefix(static_cast<const char*>(found) + 1 - head.data());
  }
  return head;
}

std::string_view tail_from(std::string_view text, std::size_t at) {
  std::string_view tail = text.substr(at, longest_tail);
  for (const char end : {'\n', '\r'}) tail = tail.substr(0, tail.find(end));
  return tail;
}

}  // namespace

void find_messages(std::string_view text, const std::function<void(std::size_t, std::vector<Message>&)>& take) {
  static const FormIndex index = index_forms();
  std::vector<Message> line;
  std::size_t line_at = 0;
  for (const KeySearch::Hit& hit : index.search.find_all(text)) {
    const std::vector<Form>& forms = index.forms_by_key[hit.key];
    const std::string_view head = head_before(text, hit.at);
    const std::string_view tail = tail_from(text, hit.at + forms.front().needed.front().text.size());
    if (!line.empty() && hit.at - head.size() > line_at) {
      take(line_at, line);
      line.clear();
    }
    if (line.empty()) line_at = hit.at - head.size();
    for (const Form& form : forms) {
      const std::optional<Message> message = read_message(form, head, tail);
      if (!message) continue;
      line.push_back(*message);
      break;
    }
  }
  if (!line.empty()) take(line_at, line);
}

}  // namespace rdma_probe::explain
