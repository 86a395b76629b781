#include <fmt/format.h>

#include "base/text.hpp"
#include "report/reasons/reasons.hpp"

namespace rdma_probe::report {
namespace {

Words symptom_words(const Conclusion& conclusion, const Shortfall& shortfall) {
  if (conclusion.cause == Cause::small_mtu) return {"Some flows pass small packets, but no full-size ones."};
  if (shortfall.metric == Metric::reach) return {"Some flows get no answer."};
  if (shortfall.metric == Metric::bandwidth) {
    return {"Some flows are too slow.",
            {fmt::format("Their bursts reached about {:.0f}% of the others' rate.", 100 * shortfall.score)}};
  }
  if (shortfall.expected <= 0) return {"Some flows lose packets or stall."};
  return {"Some flows lose packets.",
          {fmt::format("{:.1f}% of their packets were sent again.", 100 * shortfall.expected)}};
}

// Adds where the bad flows go, and gives the part to check.
std::string add_place(const fabric::Fabric& fabric, const Conclusion& conclusion, std::vector<std::string>& grounds) {
  const std::string nodes = nodes_of(fabric, conclusion.members);
  if (conclusion.part == Part::spine) {
    grounds.emplace_back("There are bad flows between all leaves.");
    return "the spines";
  }
  if (!conclusion.peer_good) {
    grounds.push_back(
        fmt::format("The fault lies between switches that join {}. No other node could show on which side.", nodes));
    return "the cables between those switches";
  }
  const std::string_view way = conclusion.direction == Direction::send      ? "leave"
                               : conclusion.direction == Direction::receive ? "enter"
                                                                            : "leave or enter";
  grounds.push_back(fmt::format("The bad flows {} the leaf of {}.", way, nodes));
  return conclusion.switches.empty() ? "that leaf's uplinks or link aggregate"
                                     : "the uplinks of " + fabric.switches.name(conclusion.switches.front());
}

}  // namespace

Words path_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  const Shortfall shortfall = conclusion.shortfall.value_or(Shortfall{});
  const std::string ends =
      fmt::format("between {} and {}", fabric.label(conclusion.port), fabric.label(conclusion.peer));
  if (conclusion.cause == Cause::congested) {
    return {"Other traffic fills the uplinks, so their cables were not proved.",
            {fmt::format("Small packets {} wait in a queue while the probe is quiet.", ends)},
            "Rescan when the fabric is quiet."};
  }
  if (conclusion.cause == Cause::busy) {
    return {"Some flows did worse than others, while a port carried other traffic.",
            {fmt::format("One example is {}.", ends)},
            "Rescan when the nodes are idle, or with --exclusive."};
  }
  if (conclusion.cause == Cause::unconfirmed) {
    return {"Some flows did worse than others.",
            {fmt::format("One example is {}.", ends), "Retests have neither confirmed nor cleared that."},
            "Rescan when the fabric is quiet."};
  }
  if (conclusion.cause == Cause::small_mtu && shortfall.score > 0) {
    return {"A router's MTU is smaller than the NICs'.",
            {fmt::format("It made TCP keep to packets of {:.0f} B {}.", shortfall.score, ends),
             "RoCE could not pass there."},
            "Check the MTU along that route."};
  }
  Words words = symptom_words(conclusion, shortfall);
  words.grounds.push_back(retests_sentence(conclusion.failed_retests));
  words.grounds.push_back(fmt::format("Other flows between the same NICs do well, as {}.", ends));
  std::string part = add_place(fabric, conclusion, words.grounds);
  if (!conclusion.last_router.empty()) {
    words.grounds.push_back(fmt::format("The dead cable leads to the router that has the address {} on another port.",
                                        conclusion.last_router));
  } else if (!conclusion.hops.empty()) {
    words.grounds.push_back(fmt::format("Only the bad flows pass {}.", join(conclusion.hops, " and ")));
    if (conclusion.part == Part::path) part = "the cable at " + join(conclusion.hops, " and ");
  }
  words.next_step = fmt::format("Check {}{}.", conclusion.cause == Cause::small_mtu ? "the MTU of " : "", part);
  return words;
}

}  // namespace rdma_probe::report
