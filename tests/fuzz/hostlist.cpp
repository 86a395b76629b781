#include "base/hostlist.hpp"

#include <cstdlib>
#include <set>

#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace rdma_probe;
  const auto hosts = expand_hostlist(input);
  if (hosts.size() > 1000) return;
  const auto again = expand_hostlist(fold_hostlist(hosts));
  if (std::set(hosts.begin(), hosts.end()) != std::set(again.begin(), again.end())) std::abort();
}
