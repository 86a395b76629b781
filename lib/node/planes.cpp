#include "node/planes.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "node/addresses.hpp"

namespace rdma_probe::node {
namespace {

std::ptrdiff_t count_ports_of(const Nic& nic, const std::vector<Nic>& nics) {
  return std::count_if(nics.begin(), nics.end(), [&](const Nic& other) { return other.name == nic.name; });
}

// It is usually named smiN. Under any name, it is the only device that has several ports and shares its PCI
// function with another.
bool manages_planes(const Nic& nic, const std::vector<Nic>& nics) {
  if (nic.kind != NicKind::infiniband) return false;
  if (nic.name.starts_with("smi") && parse_number<unsigned>(nic.name.substr(3))) return true;
  const auto is_its_parent = [&](const Nic& other) {
    return other.pci && other.pci->address == nic.pci->address && count_ports_of(other, nics) == 1;
  };
  return nic.pci && count_ports_of(nic, nics) > 1 && std::any_of(nics.begin(), nics.end(), is_its_parent);
}

}  // namespace

void mark_plane_managers(std::vector<Nic>& nics) {
  for (Nic& nic : nics) {
    if (manages_planes(nic, nics)) nic.management_only = "it only manages the planes of another port";
  }
}

// mlx5 calls any Ethernet port without a link disabled, so that alone does not tell one that has died.
void confirm_unused_ports(std::vector<Nic>& nics) {
  constexpr int most_plain_ports = 2;
  for (Nic& nic : nics) {
    if (!nic.unused.has_value()) continue;
    nic.unused = count_ports_of(nic, nics) > most_plain_ports && !has_active_counterpart(nic, nics) &&
                 std::all_of(nic.addresses.begin(), nic.addresses.end(), is_link_local);
  }
  const std::vector<Nic>::iterator end = nics.end();
  for (auto first = nics.begin(), last = first; first != end; first = last) {
    last = std::find_if(first, end, [&](const Nic& nic) { return nic.name != first->name; });
    if (!std::all_of(first, last, [](const Nic& nic) { return nic.unused == true; })) continue;
    std::for_each(first, last, [](Nic& nic) { nic.unused = false; });
  }
}

bool has_active_counterpart(const Nic& nic, const std::vector<Nic>& nics) {
  return nic.pci && std::any_of(nics.begin(), nics.end(), [&](const Nic& other) {
           return other.active() && !other.management_only && other.port == nic.port && other.kind == nic.kind &&
                  other.pci && other.pci->model_id() == nic.pci->model_id() &&
                  other.pci->address.back() == nic.pci->address.back() &&
                  count_ports_of(other, nics) == count_ports_of(nic, nics);
         });
}

}  // namespace rdma_probe::node
