#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace rdma_probe::collective {

// What a process's log says that NCCL or RCCL chose. The library has no call that tells.
struct NcclLog {
  // Takes whole lines, in order.
  void read(std::string_view lines);
  // Forgets what belongs to one communicator.
  void begin_communicator();
  // Those that it sends on, as far as the network names its devices.
  std::vector<std::string> sending_nics() const;

  std::optional<std::string> interface;
  std::string address;
  std::optional<std::string> network;
  std::optional<std::string> provider;
  std::vector<std::string> nics;                    // NAME:PORT, of the RDMA ports that it found
  std::map<int, std::vector<std::string>> devices;  // a device may be several ports, merged
  std::vector<std::string> remarks;                 // on a plugin or devices that it did not find

  std::size_t network_channels = 0;
  std::size_t gpudirect_channels = 0;
  std::set<int> sending_devices;
  std::string first_warning;
  std::string last_other_line;  // one that is not NCCL's, such as a wrapper's complaint
};

}  // namespace rdma_probe::collective
