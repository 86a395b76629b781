// Stands in for pyxis: a SPANK plugin that moves each task into another mount namespace in task_init. Like
// pyxis it has options for the image and the mounts, which here do nothing.

#include <sched.h>

#include <cstdint>
#include <initializer_list>
extern "C" {
#include <slurm/spank.h>

extern const char plugin_name[] = "container";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;
}

int slurm_spank_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  for (const char* name : {"container-image", "container-mounts"}) {
    char* text = const_cast<char*>(name);
    spank_option option{text, text, text, 1, 0, [](int, const char*, int) { return 0; }};
    spank_option_register(spank, &option);
  }
  return 0;
}

int slurm_spank_task_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  if (unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return -1;
  return spank_setenv(spank, "IN_CONTAINER", "1", 1);
}
