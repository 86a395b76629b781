#include "job/topology_cache.hpp"

#include "base/text.hpp"
#include "job/log.hpp"
#include "job/state.hpp"
#include "job/stored.hpp"
#include "node/affinity.hpp"
#include "node/discovery.hpp"
#include "nodeconf/lines.hpp"

namespace rdma_probe::job {
namespace {

struct JobTopology {
  std::string schema = "rdma-probe-topology/1";
  JobId job_id = 0;
  std::string node_name;
  std::string boot_id;
  std::vector<int> job_gpus;
  node::NodeModel node;
  std::vector<node::GpuAffinity> affinity;
  std::optional<std::string> slurm_conf;
  std::optional<std::string> gres_conf;
  std::vector<std::string> notes;  // what those lines assume, or why they are absent
  RDMA_PROBE_FIELDS(schema, job_id, node_name, boot_id, job_gpus, node, affinity, slurm_conf, gres_conf, notes)
};

// node/discovery.json
struct SlowDiscovery {
  std::string schema = "rdma-probe-discovery/1";
  std::string signature;
  std::uintmax_t xml_bytes = 0;
  node::NodeModel node;
  RDMA_PROBE_FIELDS(schema, signature, xml_bytes, node)
};

// Everything that is cheap to read and changes when the slow discovery would. Interfaces without a device, which
// containers add and remove all day, are left out.
std::string node_signature(const Path& root) {
  std::vector<std::string> parts = {RDMA_PROBE_VERSION, root, current_boot_id(root)};
  for (const char* file : {"sys/devices/system/cpu/online", "sys/devices/system/node/online"}) {
    parts.push_back(read_attribute(root / file).value_or(""));
  }
  const std::string memory = read_attribute(root / "proc/meminfo").value_or("");
  parts.push_back(memory.substr(0, memory.find('\n')));
  for (const char* folder : {"sys/bus/pci/devices", "sys/bus/pci/drivers/nvidia", "sys/class/infiniband",
                             "sys/class/drm", "proc/driver/nvidia/gpus"}) {
    parts.push_back(join(list_folder(root / folder), " "));
  }
  const Path capabilities = root / "proc/driver/nvidia/capabilities";
  for (const std::string& gpu : list_folder(capabilities)) {
    parts.push_back(join(list_folder(capabilities / gpu / "mig"), " "));
  }
  for (const std::string& name : list_folder(root / "sys/class/net")) {
    if (path_present(root / "sys/class/net" / name / "device")) parts.push_back(name);
  }
  return join(parts, "|");
}

Path shared_xml_path(const JobSettings& settings) { return settings.state_dir / "node/hwloc.xml"; }

SlowDiscovery slow_discovery(const JobSettings& settings) {
  const Path file = settings.state_dir / "node/discovery.json";
  const std::string signature = node_signature(settings.sysroot);
  std::error_code missing;
  auto kept = load_stored<SlowDiscovery>(file);
  if (kept && kept->signature == signature && !kept->node.cpus.cores.empty() &&
      kept->xml_bytes == std::filesystem::file_size(shared_xml_path(settings), missing)) {
    return std::move(*kept);
  }
  node::NodeCapture capture = node::capture_node({.sysroot = settings.sysroot});
  SlowDiscovery found{.signature = signature, .xml_bytes = capture.hwloc_xml.size(), .node = std::move(capture.model)};
  for (Nic& nic : found.node.nics) nic.addresses.clear();  // read anew for each job, and slow to parse
  make_trusted_folder(file.parent_path());
  publish_file(shared_xml_path(settings), capture.hwloc_xml);
  publish_file(file, stored_text(found));
  return found;
}

void add_node_lines(JobTopology& topology) {
  try {
    if (topology.node_name.empty()) throw Error("SLURMD_NODENAME is not set");
    const nodeconf::NodeOptions options{.name = topology.node_name};
    nodeconf::NodeLines lines = nodeconf::slurm_conf_lines(topology.node, options);
    topology.gres_conf = nodeconf::gres_conf_lines(topology.node, options).text;
    topology.slurm_conf = std::move(lines.text);
    topology.notes = std::move(lines.notes);
  } catch (const Error& error) {
    topology.notes.push_back(fmt::format("no slurm.conf and gres.conf lines: {}", error.what()));
  }
}

}  // namespace

Path job_topology_path(const JobSettings& settings, JobId job) { return job_folder(settings, job) / "topology.json"; }

void write_job_topology(const JobSettings& settings, const Job& job) {
  SlowDiscovery slow = slow_discovery(settings);
  JobTopology topology{.job_id = job.id,
                       .node_name = job.node_name,
                       .boot_id = current_boot_id(settings.sysroot),
                       .job_gpus = job.gpus,
                       .node = std::move(slow.node)};
  node::refresh_ports(topology.node, settings.sysroot);
  for (const std::string& problem : topology.node.unreadable) log_warning("skipped: {}", problem);
  topology.affinity = node::gpu_affinity(topology.node);
  add_node_lines(topology);
  // A second name is enough: the shared file is only ever replaced, never changed.
  const Path xml = job_folder(settings, job.id) / "hwloc.xml";
  if (link(shared_xml_path(settings).c_str(), xml.c_str()) != 0) {
    publish_file(xml, read_file(shared_xml_path(settings), slow.xml_bytes));
  }
  publish_file(job_topology_path(settings, job.id), stored_text(topology));
}

std::optional<node::NodeModel> read_job_topology(const Path& file, const Path& sysroot) {
  auto topology = load_stored<JobTopology>(file);
  if (!topology || topology->node.cpus.cores.empty()) return std::nullopt;
  if (is_other_boot(topology->boot_id, current_boot_id(sysroot))) return std::nullopt;
  return std::move(topology->node);
}

std::optional<node::NodeModel> load_job_topology(const Path& file, const Path& sysroot) {
  auto model = read_job_topology(file, sysroot);
  if (model) node::refresh_ports(*model, sysroot);
  return model;
}

}  // namespace rdma_probe::job
