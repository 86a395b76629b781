#include "report/sections.hpp"

#include <fmt/format.h>

#include <span>

#include "model/run_record.hpp"
#include "report/clock.hpp"
#include "report/figure_unit.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

using Figure = std::optional<double> SoakedNic::*;

std::optional<Spread> spread_over(std::span<const SoakedNic* const> nics, Figure figure) {
  std::vector<double> figures;
  for (const SoakedNic* nic : nics) {
    if (const std::optional<double>& value = nic->*figure) figures.push_back(*value);
  }
  return spread_of(std::move(figures));
}

// Of several NICs, the median and the worst.
std::vector<std::string> soak_row(std::string label, std::span<const SoakedNic* const> nics, bool is_rail,
                                  const FigureUnit& unit) {
  std::vector<std::string> cells{std::move(label), is_rail ? std::to_string(nics.size()) : ""};
  const auto add = [&](Figure figure, double Spread::*worst, const auto& text_of) {
    const std::optional<Spread> spread = spread_over(nics, figure);
    cells.push_back(spread ? text_of(spread->median) : "");
    if (worst != nullptr) cells.push_back(spread && is_rail ? text_of((*spread).*worst) : "");
  };
  const auto rate_cell = [&](double gbps) { return unit.text(gbps); };
  add(&SoakedNic::send_gbps, &Spread::min, rate_cell);
  add(&SoakedNic::receive_gbps, &Spread::min, rate_cell);
  add(&SoakedNic::share, &Spread::min, [](double share) { return fmt::format("{:.0f}%", 100 * share); });
  add(&SoakedNic::idle_latency_us, nullptr, figure_text);
  add(&SoakedNic::loaded_latency_us, &Spread::max, figure_text);
  return cells;
}

template <class Named>
std::string port_label(const Named& named) {
  return named.node + " " + node::device_label(named.device, named.port);
}

std::string what_happened(const Event& event) {
  const double percent = 100 * event.share.value_or(0);
  if (event.is(EventKind::stall)) return "stalled";
  if (event.is(EventKind::dip)) return fmt::format("fell to {:.0f}% of its usual rate", percent);
  if (event.is(EventKind::starved)) return fmt::format("got {:.0f}% of an even share", percent);
  if (event.is(EventKind::link_down)) return event.still_down == true ? "lost its link for good" : "lost its link";
  return event.counter ? fmt::format("counted {} {}", event.count.value_or(0), *event.counter) : event.kind;
}

}  // namespace

Table soak_table(const RunRecord& report, std::size_t max_rows) {
  const std::optional<Soak>& soak = report.timeline.soak;
  if (!soak) return {};
  const bool by_rail = soak->nics.size() > max_rows;
  double greatest_gbps = 0;
  for (const SoakedNic& nic : soak->nics)
    greatest_gbps = std::max({greatest_gbps, nic.send_gbps.value_or(0), nic.receive_gbps.value_or(0)});
  const FigureUnit unit = FigureUnit::of_bandwidth(greatest_gbps);
  Table table{fmt::format("Load: {} for {:g} s, in {}", soak->pattern, soak->duration_s, counted(soak->turns, "turn")),
              {{by_rail ? "Rail" : "NIC", Align::left},
               {"NICs"},
               {fmt::format("Sent, {}", unit.name())},
               {"least"},
               {"Received"},
               {"least"},
               {"Share"},
               {"least"},
               {"Idle latency, us"},
               {"Under load"},
               {"most"}},
              {}};
  if (soak->bisection_gbps)
    table.title += fmt::format("; bisection bandwidth {} each way", rate_text(*soak->bisection_gbps));
  const NamedNics named(report);
  std::map<std::uint32_t, std::vector<const SoakedNic*>> rails;
  for (const SoakedNic& nic : soak->nics) {
    const std::optional<NicRef> found = named.find(nic);
    rails[found ? report.summary(*found).rail.value_or(0) : 0].push_back(&nic);
  }
  for (const auto& [rail, nics] : rails) {
    if (by_rail) table.rows.push_back(soak_row(fmt::format("{} {}", rail, nics.front()->device), nics, true, unit));
    for (std::size_t index = 0; !by_rail && index < nics.size(); ++index)
      table.rows.push_back(soak_row(port_label(*nics[index]), {&nics[index], 1}, false, unit));
  }
  return table;
}

std::string event_sentence(const Event& event) {
  return fmt::format("{}, for {:.1f} s: {}{} {}", moment_text(event.at, event.at_s), event.for_s, port_label(event),
                     event.peer ? " -> " + port_label(*event.peer) : "", what_happened(event));
}

}  // namespace rdma_probe::report
