#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rdma_probe {
inline namespace base {

// Slurm's notation, in the order written: "b,n[01-02]" gives b, n01, n02. Throws UsageError.
std::vector<std::string> expand_hostlist(std::string_view list);
// The shortest usual notation for these names, sorted and without repeats.
std::string fold_hostlist(std::vector<std::string> names);

}  // namespace base
}  // namespace rdma_probe
