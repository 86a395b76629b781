#include "base/error.hpp"

#include <system_error>

namespace rdma_probe::inline base {

std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace rdma_probe::inline base
