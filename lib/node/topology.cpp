#include "node/topology.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "node/sysfs.hpp"

namespace rdma_probe::node {
namespace {

constexpr std::size_t max_xml_bytes = std::size_t{32} << 20;

// hwloc takes much of its set-up from the environment alone, where a job may also have left a capture of its own.
class HwlocEnvironment {
 public:
  HwlocEnvironment() {
    for (const char* name : {"HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_FSROOT", "HWLOC_CPUID_PATH", "HWLOC_COMPONENTS",
                             "HWLOC_THISSYSTEM", "HWLOC_THISSYSTEM_ALLOWED_RESOURCES"}) {
      set(name, nullptr);
    }
  }
  HwlocEnvironment(const HwlocEnvironment&) = delete;
  HwlocEnvironment& operator=(const HwlocEnvironment&) = delete;
  ~HwlocEnvironment() {
    for (auto entry = saved_.rbegin(); entry != saved_.rend(); ++entry) {
      entry->second ? setenv(entry->first, entry->second->c_str(), 1) : unsetenv(entry->first);
    }
  }

  void set(const char* name, const char* value) {
    saved_.emplace_back(name, environment_value(name));
    value != nullptr ? setenv(name, value, 1) : unsetenv(name);
  }
  // Its plugins load X11, OpenCL and libxml2, which takes longer than everything else here.
  void without_plugins() { set("HWLOC_PLUGINS_PATH", "/dev/null"); }

 private:
  std::vector<std::pair<const char*, std::optional<std::string>>> saved_;
};

// hwloc's own parser wants its prologue exactly as it writes it, and no comments.
std::string topology_element(const std::string& text, const Path& file) {
  std::string bare;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t comment = std::min(text.find("<!--", at), text.size());
    bare.append(text, at, comment - at);
    at = std::min(text.find("-->", comment), text.size()) + 3;
  }
  const std::size_t start = bare.find("<topology");
  if (start == std::string::npos) {
    throw UsageError("{} is {}; write one with 'lstopo --of xml FILE'", file.string(),
                     trim(text).empty() ? "empty, not an hwloc topology" : "not an hwloc topology");
  }
  constexpr std::string_view closing = "</topology>";
  const std::size_t end = bare.find(closing, start);
  if (end == std::string::npos)
    throw UsageError("{} is cut short: it has no {}; copy it again", file.string(), closing);
  if (bare.find("<topology", end) != std::string::npos) {
    throw UsageError("{} holds more than one topology; give each machine a file of its own", file.string());
  }
  return bare.substr(start, end + closing.size() - start) + "\n";
}

bool load_xml(hwloc_topology_t topology, const std::string& xml) {
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Old hwloc hands a final zero byte on to libxml2, which refuses it from 2.12 on. New hwloc drops the last byte
  // instead, which here is a line break.
  return hwloc_topology_set_xmlbuffer(topology, xml.c_str(), static_cast<int>(xml.size())) == 0 &&
         hwloc_topology_load(topology) == 0;
}

// hwloc trusts its XML, and crashes on some that is damaged, so a child process goes first.
bool survives_loading(hwloc_topology_t topology, const std::string& xml) {
  constexpr unsigned limit_s = 30;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    alarm(limit_s);
    load_xml(topology, xml);
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

}  // namespace

Topology::Topology() : handle_(nullptr, hwloc_topology_destroy) {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) throw_errno("cannot start hwloc");
  handle_.reset(handle);
  hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

Topology Topology::from_xml(const Path& file) {
  const std::string xml = topology_element(read_text_file(file, max_xml_bytes), file);
  // The second try has libxml2 where it is installed, for a file that another tool has rewritten.
  for (const bool plugins : {false, true}) {
    HwlocEnvironment environment;
    if (!plugins) environment.without_plugins();
    Topology topology;
    if (survives_loading(topology.get(), xml) && load_xml(topology.get(), xml)) return topology;
  }
  if (xml.starts_with("<topology version=\"3")) {
    throw UsageError(
        "{} is in hwloc's format 3, which this hwloc cannot read; write it with 'lstopo --export-xml-flags v2'",
        file.string());
  }
  throw UsageError("{} is damaged: hwloc cannot load it; HWLOC_XML_VERBOSE=1 shows why", file.string());
}

Topology Topology::from_sysroot(const Path& sysroot, bool with_io) {
  HwlocEnvironment environment;
  environment.without_plugins();
  // The x86 back end visits every CPU in turn, and would describe this machine in place of another sysroot.
  environment.set("HWLOC_COMPONENTS", "linux,stop");
  if (!is_live(sysroot)) environment.set("HWLOC_FSROOT", sysroot.c_str());
  Topology topology;
  if (with_io) {
    hwloc_topology_set_io_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  } else {
    hwloc_topology_set_icache_types_filter(topology.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  }
  if (hwloc_topology_load(topology.get()) != 0) {
    throw Error("hwloc cannot read the CPUs in {}", (sysroot / "sys/devices/system/cpu").string());
  }
  return topology;
}

std::vector<hwloc_obj_t> Topology::objects(hwloc_obj_type_t type) const {
  std::vector<hwloc_obj_t> found;
  for (hwloc_obj_t object = nullptr; (object = hwloc_get_next_obj_by_type(get(), type, object)) != nullptr;) {
    found.push_back(object);
  }
  return found;
}

std::string Topology::xml() const {
  char* buffer = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(get(), &buffer, &size, 0) != 0) throw_errno("hwloc cannot write its XML");
  std::string text(buffer);
  hwloc_free_xmlbuffer(get(), buffer);
  return text;
}

std::string info_of(hwloc_obj_t object, const std::string& name) {
  const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
  return std::string(trim(value != nullptr ? value : ""));
}

}  // namespace rdma_probe::node
