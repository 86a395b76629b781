#include <fmt/format.h>

#include "report/clock.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string spells_text(const fabric::Fabric& fabric, const std::vector<Spell>& spells) {
  const Spell& longest = spells.front();
  return fmt::format("{} lasted {:.1f} s, from {}.",
                     spells.size() == 1 ? "That" : fmt::format("That happened {} times. The longest", spells.size()),
                     longest.for_s, moment_text(timestamp_of(fabric.run.timeline, longest.at_s), longest.at_s));
}

Words link_down_words(const fabric::Fabric& fabric, const Conclusion& conclusion, const Event& event) {
  std::vector<std::string> when{spells_text(fabric, conclusion.spells),
                                event.still_down == true ? "The link stayed down." : ""};
  if (conclusion.part == Part::nic || conclusion.part == Part::node)
    return {"Its link went down.", when, "Check its cable, transceivers and switch port, and the switch's log."};
  if (conclusion.part == Part::link) return {"Both ends lost their link.", when, "Check the cable between them."};
  return {fmt::format("The links of {} went down.", nodes_of(fabric, conclusion.members)), when,
          "Check their switch, and its log."};
}

Words dip_words(const fabric::Fabric& fabric, const Conclusion& conclusion, const Event& event) {
  const std::string fell = event.is(EventKind::stall)
                               ? "stopped"
                               : fmt::format("fell to {:.0f}% of the usual rate", 100 * event.share.value_or(0));
  const std::string when = spells_text(fabric, conclusion.spells);
  const std::string doubt = event.busy == true ? "Other traffic was on a port meanwhile." : "";
  if (conclusion.part == Part::link) {
    return {fmt::format("The traffic between the two NICs {}.", fell),
            {when, doubt},
            "Soak both NICs for longer, with more nodes."};
  }
  if (is_shared(conclusion.part)) {
    return {fmt::format("The traffic of {} {}.", nodes_of(fabric, conclusion.members), fell),
            {when, doubt},
            "Check the switches and uplinks that they share, and their logs."};
  }
  const std::string problem = fmt::format("Its traffic {}.", fell);
  if (conclusion.severity == Severity::fault) {
    return {
        problem, {when, "Its peers' other traffic went on."}, "Check its cable and switch port, and the switch's log."};
  }
  return {problem, {when, doubt, "Other NICs or paths may account for it."}, "Soak the NIC for longer."};
}

}  // namespace

Words event_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  if (conclusion.cause == Cause::often_down) {
    return {"Its link has often gone down.",
            {fmt::format("It has done so {} times since boot, against {} for similar NICs.",
                         fabric.ports[conclusion.port].entry->link_down_count.value_or(0), conclusion.usual_count)},
            "Check its cable, and soak the NIC."};
  }
  if (conclusion.cause == Cause::not_lossless) {
    return {"It lost packets under load, although it has flow control.",
            {fmt::format("The NICs of {} counted losses.", nodes_of(fabric, conclusion.members))},
            "Check that every switch pauses this traffic class, and has the buffers for it."};
  }
  const Event& event = fabric.run.timeline.events[conclusion.spells.front().event];
  if (conclusion.cause == Cause::flapping) return link_down_words(fabric, conclusion, event);
  if (conclusion.cause == Cause::intermittent) return dip_words(fabric, conclusion, event);
  const std::string when = spells_text(fabric, conclusion.spells);
  if (conclusion.cause == Cause::error_bursts) {
    return {
        "It counted a burst of errors.",
        {when, fmt::format("In that burst alone {} rose by {}.", event.counter.value_or(""), event.count.value_or(0))},
        "Check its cable and transceivers."};
  }
  return {fmt::format("It got only {:.0f}% of its share beside other senders.", 100 * event.share.value_or(0)),
          {when},
          "Compare the congestion control settings of the NICs and switches."};
}

}  // namespace rdma_probe::report
