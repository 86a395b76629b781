#include "options/settings.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace rdma_probe;
  using namespace rdma_probe::cli;
  using namespace rdma_probe::options;
  Options options;
  try {
    options.read_argument_string(std::string(input));
  } catch (const NothingMoreToDo&) {
    return;
  }
  make_settings(options, "");
}
