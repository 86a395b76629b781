// NVML's calls for NVLinks, as nvml.h declares them. Each GPU's folder in the made-up sysfs has a file
// `standin-nvlinks`: its links, how many are down, its errors, whether it is a Blackwell, and its fabric's state and
// health mask. Without that file it has no NVLink.

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace {

enum Result { success = 0, uninitialized = 1, invalid_argument = 2, not_supported = 3, not_found = 6, mismatch = 25 };

struct Gpu {
  unsigned links = 0, down = 0, errors = 0, blackwell = 0, fabric_state = 0, health_mask = 0;
};

struct FieldValue {
  unsigned field, scope;
  long long timestamp, latency_us;
  int value_type;
  Result result;
  union {
    unsigned narrow;
    unsigned long long wide;
  };
};

struct FabricInfo {
  unsigned version;
  unsigned char cluster_uuid[16];
  Result status;
  unsigned clique;
  unsigned char state;
  unsigned health_mask;
};

bool started = false;

void answer(const Gpu& gpu, FieldValue& asked) {
  enum Type { unsigned_int = 1, unsigned_long_long = 3 };
  enum LinkState { inactive, active, asleep };
  const bool counts_errors = gpu.blackwell != 0 ? asked.field == 215 : asked.field >= 161 && asked.field <= 163;
  asked.wide = ~0ULL;  // what a narrow value leaves of the union is undefined
  asked.value_type = counts_errors ? unsigned_long_long : unsigned_int;
  asked.result = success;
  if (asked.scope >= gpu.links) {
    asked.result = not_supported;
  } else if (asked.field == 91) {
    asked.narrow = gpu.links;
  } else if (asked.field == 165) {
    asked.narrow = asked.scope < gpu.down ? inactive : gpu.blackwell != 0 && asked.scope % 2 == 1 ? asleep : active;
  } else {
    asked.wide = asked.scope == gpu.links - 1 && (asked.field == 161 || asked.field == 215) ? gpu.errors : 0;
    if (!counts_errors) asked.result = not_supported;
  }
}

}  // namespace

extern "C" {

int nvmlInitWithFlags(unsigned /*flags*/) {
  const char* traits = std::getenv("CUDA_STANDIN_TRAITS");
  while (traits != nullptr && std::strstr(traits, "nvml-hangs") != nullptr) pause();
  started = true;
  return success;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** handle) {
  const std::string folder = std::string("/sys/bus/pci/devices/") + address;
  if (!started) return uninitialized;
  if (access(folder.c_str(), F_OK) != 0) return not_found;
  auto* gpu = new Gpu;
  std::ifstream(folder + "/standin-nvlinks") >> gpu->links >> gpu->down >> gpu->errors >> gpu->blackwell >>
      gpu->fabric_state >> gpu->health_mask;
  *handle = gpu;
  return success;
}

int nvmlDeviceGetFieldValues(void* handle, int count, void* values) {
  for (int i = 0; i < count; ++i) answer(*static_cast<Gpu*>(handle), static_cast<FieldValue*>(values)[i]);
  return count > 0 ? success : invalid_argument;
}

int nvmlDeviceGetNvLinkState(void* handle, unsigned link, int* is_active) {
  const Gpu& gpu = *static_cast<Gpu*>(handle);
  *is_active = link >= gpu.down ? 1 : 0;
  return link < gpu.links ? success : not_supported;
}

int nvmlDeviceGetGpuFabricInfoV(void* handle, void* answer) {
  const Gpu& gpu = *static_cast<Gpu*>(handle);
  auto& info = *static_cast<FabricInfo*>(answer);
  if (info.version != (sizeof info | 2U << 24)) return mismatch;
  info = {info.version, {1}, success, 7, static_cast<unsigned char>(gpu.fabric_state), gpu.health_mask};
  return success;
}

}  // extern "C"
