#include "report/html/shading.hpp"

#include <fmt/format.h>

#include "report/html/markup.hpp"
#include "report/standing.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

struct ShadeTraits {
  Shade shade;
  std::string_view style;
  std::string_view label;
};
constexpr auto shade_traits = std::to_array<ShadeTraits>({{Shade::usual, "s0", "as usual"},
                                                          {Shade::allowed, "s1", "within the limit"},
                                                          {Shade::cleared, "s2", "past it, but cleared"},
                                                          {Shade::past_limit, "s3", "past it"},
                                                          {Shade::at_fault, "s4", "at fault"}});
constexpr double usual_merit = 0.95;

// With one peer, a small shortfall may be the path's.
double least_share(const RunRecord& report) {
  return report.has_fixed_pairs() ? report.policy.slow_link_share : report.policy.slow_nic_share;
}

Shade shade_of(bool at_fault, bool allowed, bool cleared, double merit) {
  if (at_fault) return Shade::at_fault;
  if (allowed) return merit >= usual_merit ? Shade::usual : Shade::allowed;
  return cleared ? Shade::cleared : Shade::past_limit;
}

std::string limits_text(const RunRecord& report) {
  const Policy& policy = report.policy;
  const PlanSettings& settings = report.settings;
  return fmt::format(
      "Bandwidth must reach {:.0f}% of that{}. The least latency may be {:g} times that, plus {:g} us{}.",
      100 * least_share(report), settings.min_gbps ? ", and " + rate_text(*settings.min_gbps) : "",
      policy.excess_factor, policy.latency_allowance_us,
      settings.max_latency_us ? fmt::format(", and the median {:g} us", *settings.max_latency_us) : "");
}

}  // namespace

std::string_view style_of(Shade shade) { return std::ranges::find(shade_traits, shade, &ShadeTraits::shade)->style; }

Shading::Shading(const RunRecord& report, const FigureSeries& series, Yardsticks::Kind kind)
    : report_(report), test_(series.test), yardsticks_(report, series, kind), least_us_(report), at_fault_(report) {
  for (const Trial& trial : report.trials) {
    if (!trial.outcome.latency_us || !belongs_to(trial, series)) continue;
    for (const Side side : both_sides) {
      std::optional<double>& least_us = least_us_[end_of(trial, side)];
      least_us = std::min(least_us.value_or(HUGE_VAL), trial.outcome.latency_us->min);
    }
  }
  const Cause cause = is_latency(test_) ? Cause::high_latency : Cause::slow;
  const NamedNics named(report);
  for (const Finding& finding : report.findings) {
    // The ends of a faulty link may do well with other peers.
    if (finding.code != cause || finding.kind == FindingKind::link) continue;
    const bool of_many = finding.kind == FindingKind::rail || finding.kind == FindingKind::fabric;
    for (const NicRef nic : of_many ? nics_of_rails(report, finding) : nics_named_by(named, finding))
      at_fault_[nic] = 1;
  }
}

// Distance and the host's load move a median latency too much, so only the user's own bound applies to it.
bool Shading::is_allowed(double figure, double least_us, double yardstick) const {
  const Policy& policy = report_.policy;
  if (!is_latency(test_))
    return figure >= std::max(least_share(report_) * yardstick, report_.settings.min_gbps.value_or(0));
  return least_us <= policy.excess_factor * yardstick + policy.latency_allowance_us &&
         figure <= report_.settings.max_latency_us.value_or(HUGE_VAL);
}

bool Shading::is_cleared(NicRef nic) const {
  return report_.summary(nic).status == NicStatus::good && report_.summary(nic).blame <= Blame::doubt;
}

Shade Shading::of_nic(NicRef nic, double figure) const {
  return shade_of(at_fault_[nic] != 0, is_allowed(figure, least_us_[nic].value_or(figure), yardsticks_.figure(nic)),
                  is_cleared(nic), yardsticks_.merit(nic, figure));
}

// A link can do no better than its slower end.
Shade Shading::of_link(const Trial& trial) const {
  const Measurement& link = trial.measurement;
  const double figure = figure_of(trial).value_or(0);
  const double least_us = trial.outcome.latency_us.value_or(LatencyFigures{}).min;
  const bool allowed = is_allowed(figure, least_us, yardsticks_.figure(link.client)) ||
                       is_allowed(figure, least_us, yardsticks_.figure(link.server));
  return shade_of(!allowed && at_fault_[link.client] + at_fault_[link.server] > 0, allowed,
                  is_cleared(link.client) && is_cleared(link.server), yardsticks_.merit(link, figure));
}

std::string shading_key_html(const RunRecord& report, std::string_view yardstick_text) {
  std::string html = fmt::format("<p class=\"key\">Each figure is held against {}. {}</p><p class=\"key\">",
                                 escape_html(yardstick_text), escape_html(limits_text(report)));
  for (const ShadeTraits& shade : shade_traits)
    html += fmt::format("<span class=\"{}\">{}</span>", shade.style, shade.label);
  return html +
         " <span class=\"failed\">failed</span> <span>· not measured</span> <span class=\"fault\">✕ named in a "
         "finding</span> " +
         (report.mode == Mode::matrix ? "<span class=\"matched\">★ best matching</span>"
                                      : "<span>? in a warning</span>") +
         "</p>\n";
}

}  // namespace rdma_probe::report
