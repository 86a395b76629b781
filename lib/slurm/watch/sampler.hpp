#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "node/model.hpp"
#include "watch/movement.hpp"
#include "watch/tcp_sockets.hpp"

namespace rdma_probe::watch {

// Reads one node's counters twice. It opens no RDMA device and needs no privilege.
class Sampler {
 public:
  // `devices` is the value of --dev. Without a name it means every port of the fabric and every interface.
  explicit Sampler(const std::string& devices, Path sysroot = "/");

  const std::vector<Nic>& nics() const { return nics_; }
  Duration shortest_interval() const;
  void start();
  std::vector<NicSample> finish();

 private:
  std::vector<std::optional<Reading>> read_nics() const;
  std::optional<TcpSockets> read_sockets() const;

  Path sysroot_;
  node::NodeModel model_;
  std::vector<Nic> nics_;
  std::vector<std::optional<Reading>> before_;
  std::optional<TcpSockets> sockets_before_;
};

}  // namespace rdma_probe::watch
