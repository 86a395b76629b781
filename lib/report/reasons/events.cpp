#include <fmt/format.h>

#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

std::string spells_text(const std::vector<Spell>& spells) {
  const std::string longest = fmt::format("for {:.1f} s at {:.1f} s", spells.front().for_s, spells.front().at_s);
  return spells.size() == 1 ? longest : fmt::format("{} times, the longest {}", spells.size(), longest);
}

std::string fall_text(const Event& event) {
  return event.is(EventKind::stall) ? "stopped"
                                    : fmt::format("fell to {:.0f}% of the usual rate", 100 * event.share.value_or(0));
}

std::string link_down_reason(const fabric::Fabric& fabric, const Conclusion& conclusion, const Event& event) {
  const std::string when = spells_text(conclusion.spells) + (event.still_down == true ? ", and stayed down" : "");
  if (conclusion.part == Part::nic || conclusion.part == Part::node)
    return fmt::format("its link went down {}; check its cable, transceivers and switch port", when);
  if (conclusion.part == Part::link) return fmt::format("both ends lost their link {}; check the cable", when);
  return fmt::format("the links of {} went down, one of them {}; check their switch",
                     nodes_of(fabric, conclusion.members), when);
}

std::string dip_reason(const fabric::Fabric& fabric, const Conclusion& conclusion, const Event& event) {
  const std::string what = fall_text(event) + " " + spells_text(conclusion.spells);
  const std::string_view doubt = event.busy == true ? ", while other traffic was on a port" : "";
  if (conclusion.part == Part::link) return fmt::format("the traffic between them {}{}", what, doubt);
  if (is_shared(conclusion.part)) {
    return fmt::format("the traffic of {} {}{}; check what they share", nodes_of(fabric, conclusion.members), what,
                       doubt);
  }
  if (conclusion.severity == Severity::fault)
    return fmt::format("its traffic {}, while its peers' other traffic went on; check its cable and switch port", what);
  return fmt::format("its traffic {}{}, but other NICs or paths may account for that", what, doubt);
}

}  // namespace

std::string event_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  if (conclusion.cause == Cause::often_down) {
    return fmt::format("its link has gone down {} times since boot, where its siblings' count is {}; check its cable",
                       fabric.ports[conclusion.port].entry->link_down_count.value_or(0), conclusion.usual_count);
  }
  if (conclusion.cause == Cause::not_lossless) {
    return fmt::format(
        "{} lost packets under load, although the rail has flow control; check that every switch "
        "pauses this traffic class, and their buffers",
        nodes_of(fabric, conclusion.members));
  }
  const Event& event = fabric.run.timeline.events[conclusion.spells.front().event];
  if (conclusion.cause == Cause::flapping) return link_down_reason(fabric, conclusion, event);
  if (conclusion.cause == Cause::intermittent) return dip_reason(fabric, conclusion, event);
  if (conclusion.cause == Cause::error_bursts) {
    return fmt::format("it counted errors {}, when {} rose by {}; check its cable", spells_text(conclusion.spells),
                       event.counter.value_or(""), event.count.value_or(0));
  }
  return fmt::format("beside other senders it got {:.0f}% of its share {}; check the congestion control settings",
                     100 * event.share.value_or(0), spells_text(conclusion.spells));
}

}  // namespace rdma_probe::report
