#include "srun_arguments.hpp"

#include <algorithm>
#include <utility>

#include "base/files.hpp"
#include "base/text.hpp"
#include "options/option_table.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {
namespace {

// srun's short options, which are the same from 22.05 to 26.05.
constexpr std::string_view letters_with_value = "AbBcCdDeFGiJLmMnNopqrStTwx";
constexpr std::string_view letters_with_attached_value = "IkK";

// srun takes any unambiguous start of a long name. `shortest` is the least that tells `full` from the others.
bool abbreviates(std::string_view name, std::string_view shortest, std::string_view full) {
  return name.starts_with(shortest) && full.starts_with(name);
}

bool is_nodelist(std::string_view name) { return name == "-w" || abbreviates(name, "--nodel", "--nodelist"); }
bool is_exclude(std::string_view name) { return name == "-x" || abbreviates(name, "--exclud", "--exclude"); }
bool is_count(std::string_view name) { return name == "-N" || name == "-n" || name == "--nodes" || name == "--ntasks"; }

// The long options of a step that need a value, as far as scripts commonly use them.
bool is_common_with_value(std::string_view name) {
  const std::vector<std::string> names = split(
      "--account --chdir --constraint --container-image --container-mounts --container-name --container-workdir "
      "--cpu-bind --cpus-per-gpu --cpus-per-task --distribution --error --export --gpu-bind --gpus --gpus-per-node "
      "--gpus-per-task --gres --hint --input --job-name --jobid --mem --mem-bind --mem-per-cpu --mem-per-gpu --mpi "
      "--ntasks-per-core --ntasks-per-gpu --ntasks-per-node --ntasks-per-socket --open-mode --output --partition "
      "--threads-per-core --time --wait",
      " ");
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool surely_takes_value(std::string_view name) {
  return is_nodelist(name) || is_exclude(name) || is_count(name) || is_common_with_value(name) ||
         (is_probe_option(name) && !abbreviates(name, "--rdma-p", "--rdma-probe"));
}

// The value of the last such option, or else of the variable that stands for it.
std::optional<std::string> setting(const SrunRequest& request, std::string_view shortest, std::string_view full,
                                   const char* variable) {
  const auto found = std::find_if(request.options.rbegin(), request.options.rend(),
                                  [&](const SrunOption& option) { return abbreviates(option.name, shortest, full); });
  return found != request.options.rend() ? found->value : environment_value(variable);
}

class OptionReader {
 public:
  // Where the options are known to go on to the end, a word without a dash is the value of the option before it.
  OptionReader(std::span<const std::string> words, bool all_are_options)
      : rest_(words), all_are_options_(all_are_options) {}

  std::vector<SrunOption> read() {
    while (!rest_.empty() && rest_.front().size() > 1 && rest_.front().starts_with('-') && rest_.front() != "--") {
      const std::string& word = take();
      word.starts_with("--") ? read_long(word) : read_letters(word);
    }
    return std::move(options_);
  }

 private:
  const std::string& take() { return std::exchange(rest_, rest_.subspan(1)).front(); }

  void take_value() {
    SrunOption& option = options_.back();
    option.value = option.words.emplace_back(take());
  }

  void read_long(const std::string& word) {
    const std::size_t equals = word.find('=');
    const bool has_value = equals != std::string::npos;
    options_.push_back({word.substr(0, equals), has_value ? word.substr(equals + 1) : "", {word}});
    if (has_value || rest_.empty()) return;
    const bool next_is_no_option = rest_.front() == "-" || !rest_.front().starts_with('-');
    if (surely_takes_value(word) || (all_are_options_ && next_is_no_option)) take_value();
  }

  // "-lN2" is -l and -N2.
  void read_letters(const std::string& word) {
    for (std::size_t at = 1; at < word.size(); ++at) {
      const std::string name{'-', word[at]};
      const bool needs_value = letters_with_value.find(word[at]) != std::string_view::npos;
      if (!needs_value && letters_with_attached_value.find(word[at]) == std::string_view::npos) {
        options_.push_back({name, "", {name}});
        continue;
      }
      const std::string value = word.substr(at + 1);
      options_.push_back({name, value, {name + value}});
      if (needs_value && value.empty() && !rest_.empty()) take_value();
      return;
    }
  }

  std::span<const std::string> rest_;
  bool all_are_options_;
  std::vector<SrunOption> options_;
};

}  // namespace

std::vector<std::string> own_command_line() {
  const std::string bytes = read_file("/proc/self/cmdline", std::size_t{64} << 20);
  std::vector<std::string> words;
  for (std::size_t at = 0; at < bytes.size(); at += words.back().size() + 1) words.emplace_back(&bytes[at]);
  return words;
}

bool is_probe_option(std::string_view name) {
  constexpr std::string_view prefix = "--rdma-";
  if (!name.starts_with(prefix)) return false;
  const auto begins = [rest = name.substr(prefix.size())](std::string_view full) { return full.starts_with(rest); };
  const auto table = std::span(options::option_table).first(options::srun_option_count);
  return begins("probe") || begins("args") ||
         std::any_of(table.begin(), table.end(), [&](const options::OptionInfo& info) { return begins(info.name); });
}

bool lacks_probe_value(const SrunOption& option) {
  return is_probe_option(option.name) && surely_takes_value(option.name) && option.words == std::vector{option.name};
}

std::vector<SrunOption> certain_options(std::span<const std::string> words) {
  return OptionReader(words, false).read();
}

SrunRequest read_srun_options(std::span<const std::string> words) {
  SrunRequest request{.options = OptionReader(words, true).read(),
                      .inside_job = environment_value("SLURM_JOB_ID").has_value()};
  for (const SrunOption& option : request.options) {
    const std::string& name = option.name;
    if (is_nodelist(name)) request.named_nodes = option.value;
    if (is_exclude(name)) request.excluded_nodes = option.value;
    request.inside_job |= abbreviates(name, "--jobi", "--jobid");
    request.heterogeneous |= name.starts_with("--het") && option.value.find_first_of(",-") != std::string::npos;
    request.sets_layout |= is_count(name) || name == "-m" || name == "-G" || name.starts_with("--ntasks") ||
                           name.starts_with("--dist") || name.starts_with("--gpus");
    request.uses_probe_option |= is_probe_option(name);
    request.is_async |= abbreviates(name, "--as", "--async");
    request.wants_terminal |= abbreviates(name, "--pt", "--pty");
  }
  return request;
}

std::vector<std::string> options_without_layout(const SrunRequest& request) {
  std::vector<std::string> words;
  for (const SrunOption& option : request.options) {
    const std::string& name = option.name;
    const bool picks_nodes = is_nodelist(name) || is_exclude(name) || name == "-F" || name == "-r" ||
                             abbreviates(name, "--nodef", "--nodefile") || abbreviates(name, "--rel", "--relative");
    if (!picks_nodes && !is_count(name)) words.insert(words.end(), option.words.begin(), option.words.end());
  }
  return words;
}

bool takes_shell_gate(const SrunRequest& request) {
  bool is_probed = false;
  for (const SrunOption& option : request.options) {
    const std::string& name = option.name;
    if (abbreviates(name, "--rdma-p", "--rdma-probe")) is_probed = to_lower(option.value) != "off";
    if (abbreviates(name, "--mu", "--multi-prog") || abbreviates(name, "--bc", "--bcast") || name == "--container")
      return false;
  }
  return is_probed && !request.heterogeneous && !environment_value("SLURM_BCAST") &&
         !environment_value("SRUN_CONTAINER") && !environment_value("SLURM_CONTAINER");
}

bool binds_gpus_to_tasks(const SrunRequest& request) {
  if (const auto binding = setting(request, "--gpu-b", "--gpu-bind", "SLURM_GPU_BIND"))
    return !binding->ends_with("none");
  const std::string binding = setting(request, "--tres-b", "--tres-bind", "SLURM_TRES_BIND").value_or("");
  if (binding.find("gpu") != std::string::npos) return !binding.ends_with("none");
  return setting(request, "--gpus-per-t", "--gpus-per-task", "SLURM_GPUS_PER_TASK") ||
         setting(request, "--ntasks-per-g", "--ntasks-per-gpu", "SLURM_NTASKS_PER_GPU") ||
         setting(request, "--tres-p", "--tres-per-task", "SLURM_TRES_PER_TASK").value_or("").find("gpu") !=
             std::string::npos;
}

std::vector<std::string> options_for_own_step(const SrunRequest& request) {
  std::vector<std::string> words;
  for (const SrunOption& option : request.options) {
    for (const char* start :
         {"--gpus", "-G", "--gres", "--tres-p", "--ntasks-per-", "-O", "--overc", "--exp", "--net"}) {
      if (option.name.starts_with(start)) words.insert(words.end(), option.words.begin(), option.words.end());
    }
    // Ranks need what the command has: its container, folder, cores and prolog.
    for (const char* start : {"--container-", "--no-container-", "--chd", "-D", "--cpus-per-", "-c", "--task-p"}) {
      if (request.runs_ranks && option.name.starts_with(start) && option.name != "--container-save")
        words.insert(words.end(), option.words.begin(), option.words.end());
    }
  }
  return words;
}

std::vector<std::string> with_stand_in_command(const std::string& program, const SrunRequest& request) {
  // Ours come first, so that the user's override them.
  std::vector<std::string> command{program, "--job-name=rdma-probe", "--mpi=none", "--input=none"};
  // One task on each named node and on no other, whatever counts the surrounding job has put in the environment.
  // Elsewhere that is the default, and with a task count --exclusive would leave the step one core for each task.
  if (request.inside_job && !request.named_nodes.empty() && !request.sets_layout)
    command.emplace_back("--distribution=arbitrary");
  for (const SrunOption& option : request.options) {
    // Inside a job it reserves no node, and only has that effect on the cores.
    if (request.inside_job && abbreviates(option.words.front(), "--exclus", "--exclusive")) continue;
    command.insert(command.end(), option.words.begin(), option.words.end());
  }
  // Under ConstrainDevices the agent would see only its own task's GPUs.
  if (binds_gpus_to_tasks(request)) command.emplace_back("--gpu-bind=none");
  // It tells the coordinator at once, which would otherwise wait out start-timeout. printf is a builtin, so the token
  // reaches no command line.
  const std::string script = fmt::format(
      R"({{ printf '{} - %s {} %s\n' "${}" "$SLURMD_NODENAME" >"/dev/tcp/$SLURM_SRUN_COMM_HOST/${}"; }} 2>&-; :)",
      protocol::greeting_word, name_of(protocol::Role::no_plugin), protocol::token_variable, protocol::port_variable);
  command.insert(command.end(), {"/bin/bash", "-pc", script});
  return command;
}

}  // namespace rdma_probe::plugin
