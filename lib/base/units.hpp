#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/deadline.hpp"

namespace rdma_probe {
inline namespace base {

// "4096", "4K", "1.5MiB", "2 GB": every suffix is a power of 1024, as in Slurm and perftest. Throws UsageError.
std::uint64_t parse_size_bytes(std::string_view text);
// "200ms", "30s", "2m", "1h"; a bare number is seconds. Throws UsageError.
Duration parse_duration(std::string_view text);
// "64 KiB", or plain bytes where no larger unit is exact.
std::string format_size(std::uint64_t bytes);
// "200 ms", "2.5 s".
std::string format_duration(Duration duration);

}  // namespace base
}  // namespace rdma_probe
