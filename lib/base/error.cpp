#include "base/error.hpp"

#include <system_error>

namespace rdma_probe {
inline namespace base {

std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace base
}  // namespace rdma_probe
