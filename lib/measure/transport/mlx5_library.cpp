#include "transport/mlx5_library.hpp"

#include <array>
#include <climits>
#include <memory>

#include "node/pci.hpp"
#include "transport/shared_library.hpp"

namespace rdma_probe::transport {
namespace {

// Old headers lack these.
struct Mlx5Functions {
  static constexpr int access_data_direct = 1;

  SharedLibrary library{"libmlx5.so.1", "Data Direct needs rdma-core's providers"};
  int (*data_direct_path)(ibv_context*, char*, std::size_t) = library.function("mlx5dv_get_data_direct_sysfs_path");
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int,
                           int) = library.function("mlx5dv_reg_dmabuf_mr");
};

const Mlx5Functions* mlx5_if_new_enough() {
  static const Mlx5Functions* const functions = []() -> const Mlx5Functions* {
    try {
      static const Mlx5Functions loaded;
      return &loaded;
    } catch (const Error&) {
      return nullptr;
    }
  }();
  return functions;
}

}  // namespace

std::optional<PciFunction> find_data_direct(const Nic& nic, ibv_context* context) {
  const Mlx5Functions* mlx5 = nic.driver == "mlx5_core" ? mlx5_if_new_enough() : nullptr;
  std::array<char, PATH_MAX> path{};
  if (mlx5 == nullptr || mlx5->data_direct_path(context, path.data(), path.size() - 1) != 0) return std::nullopt;
  return node::pci_place_of_address(Path(path.data()).filename(), "/").function;
}

bool node_has_data_direct() {
  const std::vector<std::string> entries = list_folder("/sys/bus/pci/drivers/mlx5_data_direct");
  return std::any_of(entries.begin(), entries.end(),
                     [](const std::string& entry) { return entry.find(':') != std::string::npos; });
}

ibv_mr* register_data_direct(ibv_pd* domain, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd,
                             int access) {
  return mlx5_if_new_enough()->reg_dmabuf_mr(domain, offset, bytes, iova, fd, access,
                                             Mlx5Functions::access_data_direct);
}

}  // namespace rdma_probe::transport
