#pragma once

// A stand-in for libnccl and librccl. Like NCCL it starts over TCP through a root that the id names, opens its
// connections at the first operation, reduces in a ring, and logs what it chose in NCCL's words. The data is real, and
// always travels over TCP: where it claims an RDMA port, GPU N uses the lab's rail N + 1.
//   STANDIN_NCCL  words of the form NODE/GPU/TRAIT[=VALUE], where * is any node or GPU; cluster.py explains the traits

#include <netinet/in.h>

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace nccl_standin {

enum Result : int { success = 0, system_error = 2, invalid_argument = 4, invalid_usage = 5, remote_error = 6 };

void log_line(const char* level, const std::string& text);
std::optional<std::string> trait(const std::string& name);
int own_gpu();

struct Interface {
  std::string name;
  in_addr address{};
};
// Logged once.
std::optional<Interface> bootstrap_interface();

struct Network {
  std::string name;
  std::vector<in_addr> devices;
  bool gpudirect = false;
};
// Logged each time.
std::optional<Network> choose_network();

struct Id {
  sockaddr_in root{};
  std::array<char, 128 - sizeof root> unused{};
};
Result make_id(Id& id);

struct Transfer {
  int peer = 0;
  bool sends = false;
  std::span<char> bytes;
};

class Communicator {
 public:
  Result join(const Id& id, int rank, int rank_count, int version);
  // These two give false after an error, which `error` then has.
  bool all_reduce(std::span<float> values);
  bool exchange(const std::vector<Transfer>& transfers);
  ~Communicator();

  Result error = success;

  struct Peer {
    int rank = 0;
    int rank_count = 0;
    int version = 0;
    int gpu = 0;
    int device = 0;
    bool uses_sockets = false;
    std::array<char, 64> host{};
    sockaddr_in bootstrap{};
    sockaddr_in data{};
  };

 private:
  bool is_local(int peer) const { return peers_[peer].host == peers_[rank_].host; }
  bool has(const std::string& name) const;
  bool fail(Result result, const std::string& warning);
  bool connect_all(const std::vector<Transfer>& transfers);
  bool move(std::vector<Transfer> transfers);
  double least_time_s(const std::vector<Transfer>& transfers) const;

  int rank_ = 0;
  Network network_;
  std::vector<Peer> peers_;
  int listener_ = -1;
  std::map<std::pair<int, bool>, int> sockets_;  // by peer, and whether it sends
};

}  // namespace nccl_standin
