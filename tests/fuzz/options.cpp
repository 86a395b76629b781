#include "run/settings.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace rdma_probe;
  Options options;
  try {
    options.read_argument_string(std::string(input));
  } catch (const NothingMoreToDo&) {
    return;
  }
  make_settings(options, "");
}
