#include "options/settings.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "node/selection.hpp"
#include "options/option_table.hpp"

namespace rdma_probe::options {
namespace {

constexpr std::uint64_t max_message_bytes = std::uint64_t{1} << 30;

template <NamedEnum Enum>
Enum parse_named(std::string_view text, std::string_view what) {
  if (const auto value = enum_named<Enum>(to_lower(text))) return *value;
  const auto names = enum_names(Enum{});
  throw UsageError("unknown {} '{}'; choose from {}", what, text, join({names.begin(), names.end()}, ", "));
}

std::vector<Test> parse_tests(std::string_view list) {
  const auto all = enum_names(Test{});
  std::vector<Test> tests;
  const auto names = to_lower(list) == "all" ? std::vector<std::string>(all.begin(), all.end()) : split(list, ", ");
  for (const std::string& name : names) {
    const Test test = parse_named<Test>(to_lower(name).starts_with("ib_") ? name.substr(3) : name, "test");
    if (std::find(tests.begin(), tests.end(), test) == tests.end()) tests.push_back(test);
  }
  if (tests.empty()) parse_named<Test>(list, "test");
  return tests;
}

std::vector<std::uint64_t> parse_sizes(std::string_view list) {
  const auto one_size = [](std::string_view text) {
    const std::uint64_t bytes = parse_size_bytes(text);
    if (bytes == 0 || bytes > max_message_bytes) throw UsageError("'{}' is not between 1 and 1G bytes", text);
    return bytes;
  };
  std::vector<std::uint64_t> sizes;
  for (const std::string& item : split(to_lower(list) == "all" ? "2..8M" : list, ",")) {
    const std::size_t dots = item.find("..");
    const std::uint64_t first = one_size(item.substr(0, dots));
    const std::uint64_t last = dots == std::string::npos ? first : one_size(item.substr(dots + 2));
    if (last < first) throw UsageError("the range '{}' runs backwards; write it like 2..8M", item);
    for (std::uint64_t size = first; size < last; size *= 2) sizes.push_back(size);
    sizes.push_back(last);
  }
  if (sizes.empty()) one_size(list);
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

// Checked here, so that a mistake is refused before the job waits for its nodes.
std::vector<std::string> parse_devices(std::string_view list) {
  std::vector<std::string> items = split(list, ",");
  node::parse_port_patterns(items);
  return items;
}

std::pair<protocol::MemoryChoice, protocol::MemoryChoice> parse_memory(std::string_view text) {
  const auto one_end = [text](const std::string& kind) -> protocol::MemoryChoice {
    if (kind == "host") return {};
    const std::string name = kind.substr(0, kind.find(':'));
    const auto runtime = enum_named<transport::GpuRuntime>(name);
    const auto ordinal = name == kind ? std::nullopt : parse_number<std::uint16_t>(kind.substr(name.size() + 1));
    if ((runtime || name == "gpu") && (ordinal || name == kind)) return {true, runtime, ordinal};
    throw UsageError(
        "unknown memory '{}'; choose from host, cuda, cuda:N, host-to-cuda, cuda-to-host, and the same with rocm or "
        "gpu",
        text);
  };
  const std::string lower = to_lower(text);
  const std::size_t to = lower.find("-to-");
  return {one_end(lower.substr(0, to)), one_end(to == std::string::npos ? lower : lower.substr(to + 4))};
}

// Reads each option as the type that the table gives it.
class TypedOptions {
 public:
  explicit TypedOptions(const Options& options) : options_(options) {}

  template <class Parse>
  auto parsed(std::string_view name, Parse parse) const -> std::optional<decltype(parse(""))> {
    const OptionValue* value = options_.find(name);
    if (value == nullptr) return std::nullopt;
    try {
      return parse(trim(value->text));
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", value->place, error.what());
    }
  }

  template <class T>
  std::optional<T> count(std::string_view name) const {
    const OptionInfo& option = *find_option(name);
    if (option.value.ends_with("|auto") && is_auto(name)) return std::nullopt;
    return parsed(name, [&](std::string_view text) {
      const auto number = parse_number<std::uint64_t>(text);
      if (number && *number >= option.least && *number <= option.most) return static_cast<T>(*number);
      throw UsageError("'{}' is not a whole number from {} to {}", text, option.least, option.most);
    });
  }

  std::optional<double> number(std::string_view name) const {
    return parsed(name, [](std::string_view text) {
      if (const auto number = parse_number<double>(text); number > 0.0) return *number;
      throw UsageError("'{}' is not a positive number, such as 12.5", text);
    });
  }

  std::optional<double> seconds(std::string_view name) const {
    return parsed(name, [](std::string_view text) {
      if (const Duration duration = parse_duration(text); duration >= 1ms) return to_seconds(duration);
      throw UsageError("'{}' is too short; the least is 1ms", text);
    });
  }

  std::optional<std::string> choice(std::string_view name) const {
    return parsed(name, [&](std::string_view text) {
      const auto choices = split(find_option(name)->value, "|");
      if (std::find(choices.begin(), choices.end(), to_lower(text)) != choices.end()) return to_lower(text);
      throw UsageError("'{}' is not supported; choose from {}", text, join(choices, ", "));
    });
  }

  // Absent also for a choice that the enum does not name, which is "auto".
  template <NamedEnum Enum>
  std::optional<Enum> named(std::string_view name) const {
    return enum_named<Enum>(choice(name).value_or(""));
  }

  bool flag(std::string_view name) const {
    const auto parse = [](std::string_view text) {
      const std::string word = to_lower(text);
      if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
      if (word == "false" || word == "0" || word == "no" || word == "off") return false;
      throw UsageError("'{}' is neither true nor false", text);
    };
    return parsed(name, parse).value_or(false);
  }

  std::vector<std::string> list(std::string_view name) const {
    return parsed(name, [](std::string_view text) { return split(text, ","); }).value_or(std::vector<std::string>());
  }

 private:
  bool is_auto(std::string_view name) const {
    return parsed(name, [](std::string_view text) { return to_lower(text) == "auto"; }).value_or(false);
  }

  const Options& options_;
};

transport::LinkSettings link_settings(const TypedOptions& typed) {
  transport::LinkSettings link{
      .tx_depth = typed.count<std::uint32_t>("tx-depth"),
      .rx_depth = typed.count<std::uint32_t>("rx-depth"),
      .inline_bytes = typed.count<std::uint32_t>("inline"),
      .outstanding_reads = typed.count<std::uint32_t>("outstanding-reads"),
      .mtu_bytes = parse_number<int>(typed.choice("mtu").value_or("")),
      .traffic_class = typed.count<int>("tclass"),
      .service_level = typed.count<int>("sl"),
      .pkey_index = typed.count<int>("pkey-index"),
      .ports = typed.parsed("port-range", parse_port_range),
      .completion = typed.named<transport::Completion>("completion").value_or(transport::Completion::poll),
      .atomic = typed.named<transport::AtomicOperation>("atomic").value_or(transport::AtomicOperation::fetch_add),
      .post_api = typed.named<transport::PostApi>("post-api").value_or(transport::PostApi::automatic),
      .rdma_cm = typed.flag("rdma-cm")};
  // The probe should wait in the same switch queue as the job will.
  if (!link.traffic_class)
    link.traffic_class = parse_number<std::uint8_t>(environment_value("NCCL_IB_TC").value_or(""));
  return link;
}

bench::BenchSettings bench_settings(const Options& options, const TypedOptions& typed) {
  bench::BenchSettings bench{.link = link_settings(typed),
                             .duration_s = typed.seconds("duration"),
                             .iterations = typed.count<std::uint64_t>("iters"),
                             .post_list = typed.count<std::uint32_t>("post-list"),
                             .signal_every = typed.count<std::uint32_t>("cq-mod"),
                             .semantic = typed.named<bench::Semantic>("semantic"),
                             .timeout_s = typed.seconds("timeout").value_or(1),
                             .bidirectional = typed.flag("bidirectional"),
                             .verify = typed.flag("verify")};
  typed.parsed("warmup", [&](std::string_view text) {
    bench.warmup_messages = parse_number<std::uint32_t>(text);
    if (!bench.warmup_messages) bench.warmup_s = to_seconds(parse_duration(text));
    return true;
  });
  if (bench.duration_s && bench.iterations) {
    const OptionSource duration_source = options.find("duration")->source;
    const OptionSource iters_source = options.find("iters")->source;
    if (duration_source == iters_source)
      throw UsageError("--duration and --iters both set the length; give one of them");
    if (duration_source > iters_source) bench.iterations.reset();
    if (duration_source < iters_source) bench.duration_s.reset();
  }
  return bench;
}

PlanSettings plan_settings(const TypedOptions& typed, const protocol::AgentSettings& agent) {
  const bench::BenchSettings& bench = agent.bench;
  const transport::LinkSettings& link = bench.link;
  return {.transport = typed.named<Transport>("transport"),
          .tests = typed.parsed("test", parse_tests).value_or(std::vector<Test>()),
          .sizes_bytes = typed.parsed("size", parse_sizes).value_or(std::vector<std::uint64_t>()),
          .qps = typed.count<std::uint32_t>("qps"),
          .devices = typed.parsed("dev", parse_devices).value_or(std::vector<std::string>()),
          .port = typed.count<int>("ib-port"),
          .netdevs = typed.list("netdev"),
          .gid_index = typed.count<int>("gid-index"),
          .min_gbps = typed.number("min-gbps"),
          .max_latency_us = typed.number("max-latency-us"),
          .rails = typed.count<std::uint32_t>("rails"),
          .max_concurrent = typed.count<std::uint32_t>("max-concurrent"),
          .paths = typed.count<std::uint16_t>("paths"),
          .bidirectional = bench.bidirectional,
          .gpu_memory = agent.uses_gpu(),
          .verify = bench.verify,
          .hand_tuned = bench.iterations || bench.post_list || bench.signal_every || link.tx_depth || link.rx_depth ||
                        link.outstanding_reads || link.mtu_bytes || link.completion == transport::Completion::event};
}

bool is_on_command_line(const Options& options, std::string_view name) {
  const OptionValue* value = options.find(name);
  return value != nullptr && value->source == OptionSource::command_line;
}

void apply_nccl_settings(const Options& options, const TypedOptions& typed, RunSettings& settings) {
  protocol::NcclRun run{
      typed.parsed("nccl-library", [](std::string_view file) { return std::string(file); }).value_or(""),
      typed.parsed("nccl-wrapper", split_shell_words).value_or(std::vector<std::string>())};
  if (settings.plan.mode == Mode::nccl) settings.agent.nccl = std::move(run);
  for (const char* name : {"nccl-library", "nccl-wrapper"}) {
    if (!settings.agent.nccl && is_on_command_line(options, name))
      throw UsageError("--{0} is for the mode nccl; choose that mode, or drop --{0}", name);
  }
}

// In a soak `duration` is the length of it all. Settings that a site has made for other modes are passed over.
void apply_soak_settings(const Options& options, const TypedOptions& typed, RunSettings& settings) {
  constexpr double shortest_s = 1;
  const auto given_now = [&](std::string_view name) { return is_on_command_line(options, name); };
  const auto pattern = typed.named<SoakPattern>("pattern");
  if (settings.plan.mode != Mode::soak) {
    if (given_now("pattern")) throw UsageError("--pattern is for a soak; choose that mode, or drop --pattern");
    return;
  }
  bench::BenchSettings& bench = settings.agent.bench;
  if (given_now("iters")) throw UsageError("a soak runs for a time; give --duration in place of --iters");
  if (given_now("bidirectional") && bench.bidirectional)
    throw UsageError("a soak's pattern decides who sends and who receives; drop --bidirectional");
  SoakSettings& soak = settings.plan.soak.emplace(SoakSettings{});
  soak.pattern = pattern.value_or(soak.pattern);
  const OptionValue* duration = options.find("duration");
  if (duration != nullptr && duration->source != OptionSource::file)
    soak.duration_s = typed.seconds("duration").value_or(0);
  if (soak.duration_s < shortest_s) throw UsageError("a soak lasts at least 1s; raise --duration");
  const std::vector<Test>& tests = settings.plan.tests;
  if (!tests.empty() && std::all_of(tests.begin(), tests.end(), is_latency))
    throw UsageError("a soak needs a bandwidth test for its load; add one to --test, such as write_bw");
  bench.duration_s.reset();
  bench.iterations.reset();
  bench.bidirectional = settings.plan.bidirectional = false;
  settings.agent.soaks = true;
}

}  // namespace

RunSettings make_settings(const Options& options, std::string_view mode) {
  const TypedOptions typed(options);
  RunSettings settings{.policy = options.policy(), .notes = options.notes()};
  protocol::AgentSettings& agent = settings.agent;
  agent.bench = bench_settings(options, typed);
  agent.hugepages = typed.flag("hugepages");
  if (const auto memory = typed.parsed("memory", parse_memory)) {
    std::tie(agent.client_memory, agent.server_memory) = *memory;
    settings.memory = to_lower(trim(options.find("memory")->text));
  }
  settings.plan = plan_settings(typed, agent);
  if (!mode.empty()) settings.plan.mode = parse_named<Mode>(mode, "mode");
  apply_soak_settings(options, typed, settings);
  apply_nccl_settings(options, typed, settings);
  agent.bench.brisk = settings.plan.mode == Mode::matrix;
  const auto& sizes = settings.plan.sizes_bytes;
  agent.largest_size_bytes = sizes.empty() ? default_size_bytes(Test::write_bw) : sizes.back();
  agent.tcp_only = settings.plan.transport == Transport::tcp;
  agent.proves_gpu_paths = options.find("memory") == nullptr && settings.plan.tests.empty() && sizes.empty() &&
                           !agent.tcp_only && !agent.bench.bidirectional && settings.plan.mode != Mode::matrix;
  // The ranks prove those paths, and a GPU in exclusive mode takes only one process.
  if (agent.nccl) agent.proves_gpu_paths = false;
  if (agent.tcp_only && agent.uses_gpu()) throw UsageError("TCP cannot use GPU memory; drop --memory or --transport");
  for (const std::string& file : typed.list("output")) settings.outputs.emplace_back(file);
  settings.fabric_map = typed.parsed("fabric-map", [](std::string_view file) { return Path(file); });
  settings.gate = {typed.named<protocol::OnFail>("on-fail").value_or(protocol::OnFail::abort),
                   typed.count<int>("fault-status")};
  const OptionValue* on_fail = options.find("on-fail");
  settings.on_fail_is_sites = on_fail != nullptr && on_fail->source == OptionSource::file;
  settings.spares = typed.count<std::uint32_t>("spares").value_or(settings.spares);
  settings.max_requeues = typed.count<std::uint32_t>("max-requeues").value_or(settings.max_requeues);
  if (const auto limit_s = typed.seconds("start-timeout")) settings.start_timeout = from_seconds(*limit_s);
  for (const auto& [name, value] : options.given()) settings.given[name] = value.text;
  return settings;
}

PlanSettings plan_settings_from(const std::map<std::string, std::string>& texts, const std::string& origin) {
  Options given;
  for (const OptionInfo& option : option_table) {
    const auto text = texts.find(std::string(option.name));
    if (text != texts.end())
      given.read_config_entry({.key = text->first, .value = text->second, .place = origin + text->first});
  }
  return make_settings(given, "").plan;
}

std::vector<std::string> probe_config_problems(const std::vector<ConfigEntry>& entries) {
  std::vector<std::string> problems;
  Options accepted;
  for (const ConfigEntry& entry : entries) {
    if (entry.section != "probe" && entry.section != "judge") continue;
    try {
      Options with_entry = accepted;
      with_entry.read_config_entry(entry);
      make_settings(with_entry, "");
      accepted = std::move(with_entry);
    } catch (const UsageError& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

}  // namespace rdma_probe::options
