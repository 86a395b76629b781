#include "tcpx/profile.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr const char* nvidia_library_mount = "/var/lib/nvidia/lib64:/usr/local/nvidia/lib64";

std::string google_image(const std::string& name) { return "us-docker.pkg.dev/gce-ai-infra/" + name; }

Profile tcpx_profile() {
  return {
      .name = "tcpx",
      .machine_types = {"a3-highgpu-8g", "a3-edgegpu-8g"},
      .installer_image = google_image("gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev:v3.1.9-2.19.4-12.0"),
      .installer_args = {"install"},
      .library_dir = "/var/lib/tcpx/lib64",
      .daemon_image = google_image("gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.12"),
      // The image's own is in shell form, and would drop the arguments.
      .daemon_entrypoint = {"/tcpgpudmarxd/build/app/tcpgpudmarxd"},
      // With monitor_shutdown, any user can stop the daemon by connecting to one of its sockets.
      .daemon_args = {"--gpu_nic_preset", "manual", "--gpu_nic_topology", "{gpu_nic_topology}", "--gpu_shmem_type",
                      "fd", "--uds_path", "{socket_dir}", "--monitor_shutdown=false"},
      .daemon_env = {"LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/run/tcpx:/usr/lib/lib32:/usr/lib/x86_64-linux-gnu/"},
      .daemon_mounts = {nvidia_library_mount, "{gpu_nic_topology_dir}:{gpu_nic_topology_dir}",
                        "{socket_dir}:{socket_dir}"},
      .ready_marker = "Rx Rule Manager server(s) started",
      // The daemon only logs these, and goes on to say that it is ready.
      .fatal_markers = {"Failed to allocate GPUMEM page", "Failed to bind rxq"},
      .gpu_nic_topology = "/opt/tcpdirect_benchmark/gpu_rxq_configuration.textproto",
      .has_socket_dir = true,
      .unlimited_memlock = true,
  };
}

Profile tcpxo_profile() {
  return {
      .name = "tcpxo",
      .machine_types = {"a3-megagpu-8g"},
      .installer_image = google_image("gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev:v1.0.17"),
      .installer_args = {"install", "--install-nccl"},
      .installer_mounts = {"/var/lib/fastrak:/var/lib/fastrak"},
      .library_dir = "/var/lib/tcpxo/lib64",
      .daemon_image = google_image("gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.23"),
      .daemon_args = {"--num_hops=2", "--num_nics=8", "--uid=", "--alsologtostderr"},
      .daemon_env = {"LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu"},
      .daemon_mounts = {nvidia_library_mount},
      .ready_marker = "Buffer manager initialization complete",
      .kernel_module = "import-helper",
      .module_device = "/dev/dmabuf_import_helper",
  };
}

}  // namespace

std::vector<Profile> builtin_profiles() { return {tcpx_profile(), tcpxo_profile()}; }

std::string fill_placeholders(std::string text, const Profile& profile, const Path& socket_dir) {
  const std::map<std::string, std::string> paths = {{"{socket_dir}", socket_dir},
                                                    {"{library_dir}", profile.library_dir},
                                                    {"{gpu_nic_topology}", profile.gpu_nic_topology},
                                                    {"{gpu_nic_topology_dir}", profile.gpu_nic_topology.parent_path()}};
  for (const auto& [placeholder, path] : paths) {
    for (auto at = text.find(placeholder); at != std::string::npos; at = text.find(placeholder, at + path.size())) {
      text.replace(at, placeholder.size(), path);
    }
  }
  return text;
}

}  // namespace rdma_probe::tcpx
