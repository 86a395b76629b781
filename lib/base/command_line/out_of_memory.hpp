#pragma once

#include <string_view>

namespace rdma_probe::cli {

// From now on a failed allocation has a what() for people. One that nothing catches, as in a destructor or another
// thread, ends the program with one line and status 3. It changes the whole process, so the plugin must not call it.
void explain_failed_allocations(std::string_view program);
// One line on stderr, which needs no memory.
void print_out_of_memory(std::string_view program);

}  // namespace rdma_probe::cli
