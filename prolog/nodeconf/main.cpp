#include <poll.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "gpu_nic/layout.hpp"
#include "identity.hpp"
#include "node/sysfs.hpp"
#include "nodeconf/check.hpp"
#include "nodeconf/fold.hpp"
#include "topology.hpp"

namespace rdma_probe::nodeconf {
namespace {

using Notes = std::vector<std::string>;

constexpr std::size_t max_fold_bytes = std::size_t{256} << 20;

void print_notes(const Notes& notes) {
  for (const std::string& note : notes) fmt::print(stderr, "slurm-nodeconf: note: {}\n", printable(note));
}

node::NodeModel discover(const NodeconfRequest& request) {
  node::NodeModel model = node::discover_node(request.source);
  node::require_readable(model);
  if (request.no_gpus) model.gpus.clear();
  if (request.output == NodeconfOutput::gpu_nic_topology) return model;
  const node::Source& source = request.source;
  const std::string origin = source.xml.value_or(source.sysroot / "sys/devices/system/cpu").string();
  if (model.cpus.cores.empty()) {
    throw UsageError(
        "{} shows no cores, so the node cannot be described; use a whole topology, as 'lstopo --of xml' writes it",
        origin);
  }
  if (!model.memory_bytes && request.output != NodeconfOutput::gres_conf) {
    throw UsageError("{} does not give the memory size, so the node cannot be described",
                     source.xml.value_or(source.sysroot / "proc/meminfo").string());
  }
  return model;
}

// srun may wait in the queue for hours before its first line, which is far longer than read_text_file allows a pipe.
std::string read_standard_input() {
  std::string text;
  for (ReadStatus status = ReadStatus::data; status != ReadStatus::closed; status = read_some(STDIN_FILENO, text)) {
    if (text.size() > max_fold_bytes) throw UsageError("standard input is larger than the limit of 256 MiB");
    if (!wait_for(STDIN_FILENO, POLLIN, Deadline(24h))) throw Error("nothing arrived on standard input for a day");
  }
  return clean_text(std::move(text), "standard input");
}

NodeLines fold_input(const std::vector<std::string>& files) {
  if (files.empty() || files == std::vector<std::string>{"-"}) {
    if (isatty(STDIN_FILENO) != 0) throw UsageError("fold needs files, or lines on standard input");
    return fold_node_lines(read_standard_input(), "standard input");
  }
  std::string text;
  for (const std::string& file : files) text += read_text_file(file, max_fold_bytes) + "\n";
  return fold_node_lines(text, files.size() == 1 ? files.front() : "the files, joined");
}

bool is_this_machine(const node::Source& source) { return !source.xml && node::is_live(source.sysroot); }

// A file that this user may not look at is taken to be there, since slurmd is root.
bool device_file_exists(const std::string& file) {
  return access(file.c_str(), F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

// NVIDIA's driver makes no device files until a program first uses it.
void note_missing_device_files(const node::NodeModel& model, Notes& notes) {
  std::vector<std::string> missing;
  for (const node::Gpu& gpu : model.gpus) {
    if (!gpu.unavailable.empty() || gpu.device_file.empty() || device_file_exists(gpu.device_file)) continue;
    missing.push_back(gpu.device_file);
  }
  if (missing.empty()) return;
  notes.push_back(fmt::format(
      "slurmd exits when a File is missing, and these are: {}; for NVIDIA GPUs, run nvidia-smi or nvidia-persistenced "
      "before slurmd to make them",
      join(missing, " ")));
}

NodeLines generate(const NodeconfRequest& request, Notes& notes) {
  if (request.output == NodeconfOutput::fold) return fold_input(request.files);
  if (request.fabric_map) return topology_lines(request, *request.fabric_map);
  const node::NodeModel model = discover(request);
  if (request.output == NodeconfOutput::gpu_nic_topology)
    return {gpu_nic::format_gpu_nic_layout(gpu_nic::generate_gpu_nic_layout(model))};
  if (request.output == NodeconfOutput::dynamic) return dynamic_node_lines(model, request.node);
  NodeOptions options = request.node;
  options.name = node_name(request, notes);
  if (request.output == NodeconfOutput::gres_conf) {
    if (is_this_machine(request.source)) note_missing_device_files(model, notes);
    return gres_conf_lines(model, options);
  }
  options.address = node_address(request, model, notes);
  return slurm_conf_lines(model, options);
}

// What slurmd would measure here.
void add_live_facts(CheckedNode& node, const SlurmConfig& config) {
  struct statvfs disk {};
  if (statvfs(config.value("TmpFS").value_or("/tmp").c_str(), &disk) == 0) {
    node.tmp_disk_mib = std::uint64_t{disk.f_blocks} * disk.f_frsize >> 20;
  }
  node.memory_mib = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE) >> 20;
  node.file_exists = device_file_exists;
}

ConfigCheck check_files(const NodeconfRequest& request, const Path& file, CheckedNode node) {
  const auto read = [&](const Path& path) { return read_slurm_config(path, node.rules.assumed_version()); };
  const SlurmConfig config = read(file);
  if (is_this_machine(request.source)) add_live_facts(node, config);
  const auto has_line_with = [&](const char* key) {
    return std::any_of(config.lines.begin(), config.lines.end(), [&](const SlurmLine& line) { return line.find(key); });
  };
  if (request.output == NodeconfOutput::gres_conf || has_line_with("Name") || has_line_with("AutoDetect")) {
    return check_gres_conf(node, config);
  }
  if (!has_line_with("NodeName"))
    throw UsageError("{} describes no node; give the cluster's slurm.conf", file.string());
  const Path gres_file = file.parent_path() / "gres.conf";
  std::error_code ignored;
  return check_slurm_conf(node, config, exists(gres_file, ignored) ? std::optional(read(gres_file)) : std::nullopt);
}

ExitStatus check(const NodeconfRequest& request, const Path& file) {
  Notes notes;
  const node::NodeModel model = discover(request);
  const std::string name = node_name(request, notes);
  const ConfigCheck result = check_files(request, file, {model, name, request.node.rules});
  print_notes(notes);
  print_notes(result.notes);
  for (const std::string& fault : result.faults) fmt::print("{} would be drained: {}\n", name, printable(fault));
  if (result.faults.empty()) fmt::print("{} fits {}\n", name, printable(file.string()));
  return result.faults.empty() ? ExitStatus::healthy : ExitStatus::fault;
}

ExitStatus run_nodeconf(const cli::Arguments& arguments) {
  const NodeconfRequest request = parse_nodeconf_request(arguments);
  if (request.check) return check(request, *request.check);
  Notes notes;
  const NodeLines lines = generate(request, notes);
  print_notes(notes);
  print_notes(lines.notes);
  fmt::print("{}", lines.text);
  return ExitStatus::healthy;
}

}  // namespace
}  // namespace rdma_probe::nodeconf

int main(int argc, char** argv) {
  return rdma_probe::cli::run_program("slurm-nodeconf", argc, argv, rdma_probe::nodeconf::run_nodeconf);
}
