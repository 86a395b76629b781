#pragma once

#include <optional>
#include <string>

#include "base/deadline.hpp"
#include "base/files.hpp"
#include "node/model.hpp"

namespace rdma_probe::node {

// Where to learn about a machine. An XML file may describe any machine, so with one the sysroot "/" is not read; any
// other sysroot ("/." too) adds what its drivers and ports say.
struct Source {
  std::optional<Path> xml;  // written by hwloc's lstopo
  Path sysroot = "/";       // holds sys/, proc/ and etc/

  bool has_sysroot() const { return !xml || sysroot != "/"; }
};

// From --xml and --sysroot. Throws UsageError for a sysroot that is no folder.
Source source_from_options(const std::optional<std::string>& xml, const std::optional<std::string>& sysroot);
// Throws Error with what `model.unreadable` holds, if anything.
void require_readable(const NodeModel& model);

// The whole machine, whatever cgroup or binding the caller is in. Throws, naming the file, when a source is damaged.
// It changes hwloc's environment variables for a moment, so no other thread may use the environment meanwhile.
NodeModel discover_node(const Source& source);

struct NodeCapture {
  NodeModel model;
  std::string hwloc_xml;  // with I/O devices; empty for a sysroot that shows no CPUs
};
// discover_node, and hwloc's XML from the same slow pass. Both hold until the next boot, but for refresh_ports.
NodeCapture capture_node(const Source& source);

// Reads `nics` and `interfaces` again, without hwloc; like Source, never "/" for a model from XML. A device that does
// not answer within `limit` keeps its ports, with the state "unknown", and is listed in `unreadable`. It does not throw
// on what it reads.
void refresh_ports(NodeModel& model, const Path& sysroot, Duration limit = 250ms);

// Only the machine id, `nics`, `interfaces` and the GPUs' places, straight from sysfs. `package` is the kernel's
// number here. It does not throw on what it reads.
NodeModel discover_fabric(const Path& sysroot);

}  // namespace rdma_probe::node
