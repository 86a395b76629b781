#include "nodeconf/slurm_version.hpp"

#if __has_include(<slurm/slurm_version.h>)
#include <slurm/slurm_version.h>
#else
#include <slurm/slurm.h>
#endif

#include "base/error.hpp"
#include "base/text.hpp"

namespace rdma_probe::nodeconf {

std::string SlurmVersion::text() const { return fmt::format("{}.{:02}", year, month); }

SlurmVersion parse_slurm_version(std::string_view text) {
  const auto parts = split(text, ".");
  const int year = parts.size() < 2 ? 0 : parse_number<int>(parts[0]).value_or(0);
  const int month = parts.size() < 2 ? 0 : parse_number<int>(parts[1]).value_or(0);
  if (year < 14 || year > 99 || month < 1 || month > 12) {
    throw UsageError("'{}' is not a Slurm version; write it as YY.MM, such as 24.11", text);
  }
  return {year, month};
}

SlurmVersion built_slurm_version() { return {(SLURM_VERSION_NUMBER >> 16) & 0xff, (SLURM_VERSION_NUMBER >> 8) & 0xff}; }

}  // namespace rdma_probe::nodeconf
