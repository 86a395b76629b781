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
    return fmt::format("are slow (one reached at best {:.0f}% of the others' rate)", 100 * shortfall.score);
  return shortfall.expected > 0 ? fmt::format("lose packets (one resent {:.1f}% of them)", 100 * shortfall.expected)
                                : "lose packets or stall";
}

std::string place(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const std::string nodes = nodes_of(fabric, conclusion.members);
  if (!conclusion.peer_good)
    return fmt::format("the fault lies between switches that join {}, and no other node could show on which side",
                       nodes);
  if (!conclusion.switches.empty())
    return fmt::format("they leave or enter this leaf, which has {}, so check its uplinks", nodes);
  return fmt::format("they start or end at {}, so check the uplinks of the leaf or the link aggregate there", nodes);
}

}  // namespace

std::string path_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const Shortfall shortfall = conclusion.shortfall.value_or(Shortfall{});
  const std::string ends =
      fmt::format("between {} and {}", fabric.label(conclusion.port), fabric.label(conclusion.peer));
  if (conclusion.cause == Cause::small_mtu && shortfall.score > 0) {
    return fmt::format(
        "{} a router made TCP keep to packets of {:.0f} B, less than the NICs' MTU; RoCE could not pass there", ends,
        shortfall.score);
  }
  std::string text = fmt::format("some flows {}, also in {}, while others between the same NICs do well, as {}; {}",
                                 symptom(conclusion, shortfall), counted(conclusion.failed_retests, "retest"), ends,
                                 place(fabric, conclusion));
  if (conclusion.hops.empty()) return text;
  const bool dead = conclusion.cause == Cause::shortfall && shortfall.metric == Metric::reach;
  return fmt::format("{}; {} {}", text, dead ? "their traces fall silent after" : "only the bad flows pass",
                     join(conclusion.hops, " and "));
}

}  // namespace rdma_probe::report
