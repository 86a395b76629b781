#include "srun_arguments.hpp"

#include "base/files.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::plugin {

std::vector<std::string> own_command_line() {
  const std::string bytes = read_file("/proc/self/cmdline", std::size_t{64} << 20);
  std::vector<std::string> words;
  for (std::size_t at = 0; at < bytes.size(); at += words.back().size() + 1) words.emplace_back(&bytes[at]);
  return words;
}

std::vector<std::string> certain_options(const std::vector<std::string>& words) {
  std::vector<std::string> options;
  for (std::size_t i = 1; i < words.size() && words[i].starts_with('-') && words[i] != "--"; ++i) {
    const std::string& word = options.emplace_back(words[i]);
    const bool short_with_value = word.size() == 2 && std::string_view("wNncpt").find(word[1]) != std::string::npos;
    if (short_with_value || word == "--nodelist") ++i;
  }
  return options;
}

SrunRequest read_srun_options(std::span<const std::string> options) {
  SrunRequest request;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::string& word = options[i];
    const bool is_long = word.starts_with("--");
    const std::size_t name_size = is_long ? word.find('=') : 2;
    const std::string name = word.substr(0, name_size);
    const std::string next = i + 1 < options.size() ? options[i + 1] : "";
    const std::string value = name.size() == word.size() ? next : word.substr(name_size + (is_long ? 1 : 0));
    if (name == "-w" || name.starts_with("--nodel")) request.nodes = value;
    if (word == ":" || (name.starts_with("--het") && value.find_first_of(",-") != std::string::npos)) {
      request.heterogeneous = true;
    }
    request.sets_layout = request.sets_layout || name == "-N" || name == "-n" || name == "-m" || name == "-G" ||
                          name == "--nodes" || name.starts_with("--ntasks") || name.starts_with("--dist") ||
                          name.starts_with("--gpus");
  }
  return request;
}

std::vector<std::string> with_stand_in_command(const std::vector<std::string>& words, const SrunRequest& request) {
  // Ours come first, so that the user's override them.
  std::vector<std::string> command{words.front(), "--job-name=rdma-probe", "--mpi=none", "--input=none"};
  // One task on each named node and on no other, whatever counts the surrounding job has put in the environment.
  if (!request.nodes.empty() && !request.sets_layout) command.emplace_back("--distribution=arbitrary");
  command.insert(command.end(), words.begin() + 1, words.end());
  // It tells the coordinator at once, which would otherwise wait out start-timeout. printf is a builtin, so the token
  // reaches no command line.
  const std::string script = fmt::format(
      R"({{ printf '{} - %s {} %s\n' "${}" "$SLURMD_NODENAME" >"/dev/tcp/$SLURM_SRUN_COMM_HOST/${}"; }} 2>&-; :)",
      protocol::greeting_word, name_of(protocol::Role::no_plugin), protocol::token_variable, protocol::port_variable);
  command.insert(command.end(), {"/bin/bash", "-pc", script});
  return command;
}

}  // namespace rdma_probe::plugin
