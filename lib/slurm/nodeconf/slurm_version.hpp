#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace rdma_probe::nodeconf {

struct SlurmVersion {
  int year = 0;
  int month = 0;

  auto operator<=>(const SlurmVersion&) const = default;
  std::string text() const;
};

// "24.11", or "24.11.5". Throws UsageError.
SlurmVersion parse_slurm_version(std::string_view text);
// The Slurm that this program was built with.
SlurmVersion built_slurm_version();

}  // namespace rdma_probe::nodeconf
