#include <fmt/format.h>

#include "base/text.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string symptom(const Conclusion& conclusion, const Shortfall& shortfall) {
  if (conclusion.cause == Cause::small_mtu)
    return "pass small packets but no full-size ones, so an MTU on their way is too small";
  if (shortfall.metric == Metric::reach) return "get no answer";
  if (shortfall.metric == Metric::bandwidth)
    return fmt::format("are slow (their bursts reached about {:.0f}% of the others' rate)", 100 * shortfall.score);
  return shortfall.expected > 0 ? fmt::format("lose packets (they resent {:.1f}% of them)", 100 * shortfall.expected)
                                : "lose packets or stall";
}

std::string place(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const std::string nodes = nodes_of(fabric, conclusion.members);
  if (conclusion.part == Part::spine) return "that is so between all leaves, so check the spines";
  if (!conclusion.peer_good)
    return fmt::format("the fault lies between switches that join {}, and no other node could show on which side",
                       nodes);
  const std::string_view way = conclusion.direction == Direction::send      ? "leave"
                               : conclusion.direction == Direction::receive ? "enter"
                                                                            : "leave or enter";
  if (!conclusion.switches.empty())
    return fmt::format("they {} this leaf, which has {}, so check its uplinks", way, nodes);
  return fmt::format("they {} the leaf of {}, so check its uplinks or the link aggregate there", way, nodes);
}

}  // namespace

std::string path_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const Shortfall shortfall = conclusion.shortfall.value_or(Shortfall{});
  const std::string ends =
      fmt::format("between {} and {}", fabric.label(conclusion.port), fabric.label(conclusion.peer));
  if (conclusion.cause == Cause::congested)
    return fmt::format(
        "small packets wait in a queue while the probe is quiet, as {}, so other traffic fills the uplinks there; "
        "their cables were not proved",
        ends);
  if (conclusion.cause == Cause::busy)
    return fmt::format("some flows did worse than others, as {}, while a port also carried other traffic", ends);
  if (conclusion.cause == Cause::unconfirmed)
    return fmt::format("some flows did worse than others, as {}; retests have neither confirmed nor cleared that",
                       ends);
  if (conclusion.cause == Cause::small_mtu && shortfall.score > 0)
    return fmt::format(
        "{} a router made TCP keep to packets of {:.0f} B, less than the NICs' MTU; RoCE could not pass there", ends,
        shortfall.score);
  std::string text = fmt::format("some flows {}, also in {}, while others between the same NICs do well, as {}; {}",
                                 symptom(conclusion, shortfall), counted(conclusion.failed_retests, "retest"), ends,
                                 place(fabric, conclusion));
  if (!conclusion.last_router.empty())
    return fmt::format("{}; the dead one leads to the router that has the address {} on another port", text,
                       conclusion.last_router);
  return conclusion.hops.empty() ? text
                                 : fmt::format("{}; only the bad flows pass {}", text, join(conclusion.hops, " and "));
}

}  // namespace rdma_probe::report
