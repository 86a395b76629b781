// Another SPANK plugin, which gives each task a mount namespace in task_init. Without an argument that is all, as with
// a private /tmp. With a folder it hides that too, as pyxis's image would. One option does nothing, and starts
// like ours. With --container-image=FROM:TO the task sees one folder in the place of another.

#include <sched.h>
#include <sys/mount.h>

#include <cstdint>
#include <string>
extern "C" {
#include <slurm/spank.h>

extern const char plugin_name[] = "container";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;
}

static std::string image;

int slurm_spank_init(spank_t spank, int /*argc*/, char** /*argv*/) {
  char* text = const_cast<char*>("rdma-shared");
  spank_option option{text, text, text, 1, 0, [](int, const char*, int) { return 0; }};
  spank_option_register(spank, &option);
  char* name = const_cast<char*>("container-image");
  spank_option image_option{name, name, name, 1, 0, [](int, const char* value, int) { return image = value, 0; }};
  spank_option_register(spank, &image_option);
  return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char** argv) {
  if (unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return -1;
  if (argc > 0 && (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
                   mount("image", argv[0], "tmpfs", 0, nullptr) != 0)) {
    return -1;
  }
  const std::size_t colon = image.find(':');
  if (!image.empty() && mount(image.substr(0, colon).c_str(), &image[colon + 1], nullptr, MS_BIND, nullptr) != 0)
    return -1;
  return spank_setenv(spank, "IN_CONTAINER", "1", 1);
}
