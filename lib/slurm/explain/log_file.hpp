#pragma once

#include <functional>

#include "base/files.hpp"

namespace rdma_probe::explain {

// Hands over a log of any size in blocks of whole lines, without colour codes. "-" is standard input. Throws
// UsageError if it cannot be read or is not text.
void read_log_blocks(const Path& path, const std::function<void(std::string_view)>& take);

// Gives the new length.
std::size_t remove_colours(char* text, std::size_t length);

}  // namespace rdma_probe::explain
