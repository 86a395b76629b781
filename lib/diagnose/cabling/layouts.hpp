#pragma once

#include <map>
#include <string>
#include <vector>

#include "cabling/hosts.hpp"

namespace rdma_probe::cabling {

// One way to cable a host: which device goes to which leaf.
struct Layout {
  const Host* example = nullptr;
  int hosts = 0;
  int aligned_hosts = 0;                // those that have the same port number on each of their leaves
  std::map<std::string, int> families;  // how many hosts of each
};

// A layout is usual when at least two hosts have it, and on half of its leaves they are most of the hosts with those
// devices. Its other leaves may serve several groups.
class Layouts {
 public:
  Layouts(const std::vector<Host>& hosts, std::size_t switch_count);
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;

  const Layout& of(const Host& host) const { return all_.at({host.labels, host.leaves}); }
  // The commonest first.
  const std::vector<const Layout*>& usual_on(SwitchIndex leaf) const { return usual_[leaf]; }
  std::vector<const Layout*> usual_beside(const Host& host) const;

 private:
  std::map<std::pair<std::vector<std::string>, std::vector<SwitchIndex>>, Layout> all_;
  std::vector<std::vector<const Layout*>> usual_;
};

}  // namespace rdma_probe::cabling
