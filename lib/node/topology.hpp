#pragma once

#include <hwloc.h>

#include <memory>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "node/model.hpp"

namespace rdma_probe::node {

// A loaded hwloc topology of a whole machine. Private to this part, whose users need not have hwloc's headers.
class Topology {
 public:
  // Throws UsageError, naming the file.
  static Topology from_xml(const Path& file);
  // Finding I/O devices takes most of the time.
  static Topology from_sysroot(const Path& sysroot, bool with_io);

  hwloc_topology_t get() const { return handle_.get(); }
  std::vector<hwloc_obj_t> objects(hwloc_obj_type_t type) const;
  std::string xml() const;

 private:
  Topology();

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> handle_;
};

using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;
inline Bitmap new_bitmap() { return {hwloc_bitmap_alloc(), hwloc_bitmap_free}; }

// Empty where the object has none.
std::string info_of(hwloc_obj_t object, const std::string& name);

// Fills `cpus` and `numa_nodes`. `atom_cpus` are E-cores that hwloc may not know of.
void read_processors(const Topology& topology, const std::vector<int>& atom_cpus, NodeModel& model);
// Fills `gpus`, `nics` and `interfaces`, from a capture.
void read_io_devices(const Topology& topology, NodeModel& model);
std::vector<int> cores_within(const Topology& topology, hwloc_const_cpuset_t cpus);
// Absent unless they are all in one.
std::optional<int> package_of_cpus(const Topology& topology, hwloc_const_cpuset_t cpus);

}  // namespace rdma_probe::node
