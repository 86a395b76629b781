// A long soak of a large simulated fabric, through the real plan, recorder, judge and report.
// Usage: soak_scale NODES SECONDS REPORT

#include <fmt/format.h>
#include <sys/resource.h>

#include "base/text.hpp"
#include "report/document/document.hpp"
#include "simulated_fabric.hpp"

int main(int argc, char** argv) {
  using namespace rdma_probe;
  constexpr std::uint32_t rails = 8;
  const auto nodes = argc == 4 ? parse_number<std::uint32_t>(argv[1]) : std::nullopt;
  const auto seconds = argc == 4 ? parse_number<std::uint32_t>(argv[2]) : std::nullopt;
  if (!nodes || !seconds) {
    fmt::print(stderr, "usage: soak_scale NODES SECONDS REPORT\n");
    return 2;
  }
  plan::SimulatedFabric fabric(*nodes, rails);
  fabric.add_switches(32);
  // One NIC in a hundred stalls now and then, which stops two flows each time.
  for (std::uint32_t turn = 0; turn < *seconds / 10; ++turn)
    fabric.outages.push_back(
        {{turn % (*nodes * rails / 100) * 12, turn % (*nodes * rails / 100) % rails}, 10.0 * turn + 2, 1});
  const RunRecord result =
      fabric.assess({.mode = Mode::soak, .soak = SoakSettings{.duration_s = static_cast<double>(*seconds)}});
  fmt::print("{} of {} events, {} findings\n", result.timeline.events.size(), 2 * fabric.outages.size(),
             result.findings.size());
  write_file_atomically(argv[3], report::render_json(result));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} MiB at most\n", usage.ru_maxrss / 1024);
}
