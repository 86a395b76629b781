#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

class ResultWords {
 public:
  ResultWords(const fabric::Fabric& fabric, const Conclusion& conclusion)
      : fabric_(fabric),
        conclusion_(conclusion),
        shortfall_(conclusion.shortfall.value_or(Shortfall{})),
        trial_(fabric.run.trials[shortfall_.trial]),
        error_(trial_.outcome.failure.value_or(Failure{}).reason) {}

  Words words() const {
    switch (conclusion_.cause) {
      case Cause::shortfall:
        return shortfall_.metric == Metric::reach ? unreachable() : poor_result();
      case Cause::not_run:
        return not_run();
      case Cause::corrupt:
        return corrupt();
      case Cause::broken_gpu_path:
        return {fmt::format("It works on host memory, but not with GPU {}.", gpu()),
                {error_.as_ground(), isolation(conclusion_.port)},
                gpu_path_advice};
      case Cause::busy:
        return {"Other traffic on a port may have spoilt its results.",
                {against()},
                "Rescan when the nodes are idle, or with --exclusive."};
      case Cause::limited:
        return {"The step's CPUs, memory or GPUs limited its results.",
                {against()},
                "Rescan with more cores, or with --exclusive."};
      case Cause::transient:
        return {"It did badly at first, and well in a retest.", {against()}, "Soak its NICs if this warning returns."};
      case Cause::congested:
        return {"It shared an uplink with other traffic, or with the scan's own.",
                {against()},
                "Rescan when the fabric is quiet."};
      case Cause::isolated:
        return {"It reaches nothing, and the job is taken not to use it.",
                {error_.as_ground()},
                "If the job does use it, name it with --dev."};
      case Cause::partly_reachable:
        return {"The two NICs reach others, but not each other.",
                {"They seem to be on one network.", error_.as_ground()},
                "Run the mode matrix, and check the switches and routes of the pairs that fail."};
      case Cause::misconfigured:
        return arp_flux();
      case Cause::held_back:
        return held_back();
      case Cause::below_line_rate:
        return {"Good NICs miss the line rate, which this kind of run may not reach.",
                {fmt::format("One example is {}.", fabric_.label(conclusion_.port)), against()},
                "Rescan with default options, or set --min-gbps."};
      case Cause::uneven_rails:
        return {"One rail is far slower than a similar one.",
                {fmt::format("{} on the rail of {}, and {} on that of {}.", result(), fabric_.label(conclusion_.port),
                             figure(shortfall_.expected), fabric_.label(conclusion_.peer))},
                "Set --min-gbps to the rate that every rail must reach."};
      case Cause::slow_gpu_path:
        return slow_gpu_path();
      default:
        return {"It did badly, but that may be chance.",
                {against(), conclusion_.failed_retests > 0 ? "The retests could neither confirm nor clear it."
                                                           : "No retest has confirmed or cleared it."},
                "Rescan when the fabric is quiet."};
    }
  }

 private:
  static constexpr const char* gpu_path_advice =
      "Check that PCIe ACS is off above the NIC, and that the IOMMU is off or in pass-through.";

  bool of_nic() const {
    return conclusion_.part == Part::nic || conclusion_.part == Part::node || conclusion_.part == Part::leaf;
  }
  std::string gpu() const { return trial_.outcome.client.gpu.value_or(GpuUse{}).pci; }

  // A result and what it was held against have one unit.
  std::string figure(double score) const {
    const double value = figure_of(shortfall_.metric, score, fabric_.run.policy);
    if (shortfall_.metric == Metric::loss) return fmt::format("{:.1f}%", 100 * value);
    if (shortfall_.metric != Metric::bandwidth) return short_figure_text(value) + " us";
    return FigureUnit::of_bandwidth(std::max(shortfall_.score, shortfall_.expected)).short_text_with_name(value);
  }

  // "write_bw reaches 190 Gb/s", of a measurement that gave a figure.
  std::string result() const {
    const std::string_view test = name_of(trial_.measurement.test);
    const std::string value = figure(shortfall_.score);
    if (shortfall_.metric == Metric::loss) return fmt::format("{} loses or resends {} of its packets", test, value);
    if (shortfall_.metric == Metric::bandwidth) return fmt::format("{} reaches {}", test, value);
    return fmt::format("{} takes {} {}", test, shortfall_.metric == Metric::least_latency ? "at least" : "a median of",
                       value);
  }

  std::string against() const {
    if (shortfall_.metric == Metric::reach) return error_.as_ground();
    if (shortfall_.score == 0) return fmt::format("{} fails: {}", name_of(trial_.measurement.test), error_.facts);
    if (shortfall_.yardstick == Yardstick::estimate) return result() + ".";
    const std::string expected = figure(shortfall_.expected);
    if (shortfall_.yardstick == Yardstick::peers)
      return fmt::format("{}, against {} on similar links.", result(), expected);
    if (shortfall_.yardstick == Yardstick::line_rate) {
      return fmt::format("{}, which is {:.0f}% of the line rate of {}.", result(),
                         100 * shortfall_.score / shortfall_.expected, expected);
    }
    return fmt::format("{}, against a {} of {}.", result(),
                       shortfall_.metric == Metric::bandwidth ? "minimum" : "maximum", expected);
  }

  Words unreachable() const {
    const std::string next_step = error_.advice.value_or("Check the cable, the switch port and the route.");
    if (conclusion_.port == conclusion_.peer) return {"It cannot reach itself.", {error_.as_ground()}, next_step};
    if (of_nic()) {
      return {"It reaches no peer.",
              {fmt::format("Its peer {} reaches others.", fabric_.label(conclusion_.peer)), error_.as_ground()},
              next_step};
    }
    if (conclusion_.part == Part::link && conclusion_.peer_good)
      return {"Both NICs reach other peers, but not each other.", {error_.as_ground()}, next_step};
    return {
        "Nothing gets through.",
        {conclusion_.part == Part::link ? "The evidence cannot tell which end is at fault." : "", error_.as_ground()},
        next_step};
  }

  Words symptom() const {
    if (shortfall_.score == 0) {
      return {"It passes a small exchange, but fails under load.",
              {},
              error_.advice.value_or("Compare the MTU of the NICs and the switches.")};
    }
    if (shortfall_.metric == Metric::loss)
      return {"It loses too many packets.", {}, "Clean or replace its cable and transceivers, and soak the NIC."};
    if (shortfall_.metric != Metric::bandwidth)
      return {
          "Its latency is too high.", {}, "Check its switch port's queues and its host's power saving, and rescan."};
    const auto way = of_nic() ? conclusion_.direction : std::nullopt;
    return {way == Direction::send      ? "It sends too slowly."
            : way == Direction::receive ? "It receives too slowly."
                                        : "It is too slow.",
            {},
            "Check its link rate and PCIe link with `rdma-probe devices`. Reseat its cable or card, and rescan."};
  }

  Words poor_result() const {
    Words words = symptom();
    words.grounds = {against(), retests_sentence(conclusion_.failed_retests)};
    if (of_nic() && conclusion_.peer_good) words.grounds.emplace_back("Its peers do better with others.");
    if (conclusion_.part != Part::link) return words;
    words.grounds.emplace_back(conclusion_.peer_good ? "Both NICs do well with other peers."
                                                     : "The evidence cannot tell which end is at fault.");
    if (shortfall_.score > 0) {
      words.next_step = conclusion_.peer_good ? "Check the switches and uplinks between the two NICs."
                                              : "Scan both nodes with two good ones, to find the end at fault.";
    }
    return words;
  }

  Words not_run() const {
    const bool lost = trial_.outcome.failed_as(FailureKind::agent_lost);
    return {
        fmt::format("Measurements {} {}.",
                    conclusion_.part == Part::node ? "on it" : "on " + nodes_of(fabric_, conclusion_.members),
                    lost ? "were cut short" : "could not run"),
        {error_.as_ground()},
        error_.advice.value_or(trial_.outcome.failed_as(FailureKind::unsupported) ? "Choose another --test or --size."
                                                                                  : "Run `rdma-probe doctor` there.")};
  }

  Words corrupt() const {
    Words words{"Data arrived changed.",
                {error_.as_ground()},
                "Keep jobs away, since their data is at risk. " +
                    error_.advice.value_or("Check the NIC's firmware, the memory and the PCIe path.")};
    if (trial_.measurement.purpose != Purpose::gpu_path) return words;
    words.problem = fmt::format("Data arrived changed on its way to or from GPU {}.", gpu());
    words.grounds.push_back(isolation(conclusion_.port));
    return words;
  }

  Words arp_flux() const {
    Words words = inventory_words(fabric_, conclusion_);
    words.grounds.push_back(fmt::format("That spoilt the results of {}.", fabric_.label(conclusion_.port)));
    words.grounds.push_back(against());
    return words;
  }

  Words held_back() const {
    return {"Similar links were slow together, so the verdict rests on the retests.",
            {fmt::format("That of {} first reached {}.", fabric_.label(conclusion_.port), figure(shortfall_.expected)),
             fmt::format("Alone, {} with {} of {}.", result(), counted(trial_.measurement.qps, "QP"),
                         format_size(trial_.measurement.size_bytes)),
             "The links share a bottleneck, or need that much in flight."},
            "Rescan with more --qps, or with a low --max-concurrent, to tell which."};
  }

  // ACS is known only where the prolog, as root, has read it.
  std::string isolation(PortId port) const {
    const std::optional<PciFunction>& pci = fabric_.ports[port].nic().pci;
    std::vector<std::string> facts;
    if (pci && pci->acs_redirects)
      facts.emplace_back(*pci->acs_redirects ? "ACS redirects peer-to-peer traffic" : "ACS is off");
    if (pci && pci->iommu)
      facts.push_back("the IOMMU is " + std::string(pci->iommu == "passthrough" ? "in pass-through" : *pci->iommu));
    return facts.empty() ? "" : fmt::format("Above {}, {}.", fabric_.label(port), join(facts, " and "));
  }

  Words slow_gpu_path() const {
    Words words{"It is much slower on GPU memory than on host memory.",
                {fmt::format("{} on GPU memory, against {} on host memory.", result(), figure(shortfall_.expected))},
                gpu_path_advice};
    for (const auto& [port, used] :
         {std::pair{conclusion_.port, trial_.outcome.client.gpu}, {conclusion_.peer, trial_.outcome.server.gpu}}) {
      if (!used) continue;
      words.grounds.push_back(
          fmt::format("The PCIe distance from {} to GPU {} is '{}'.", fabric_.label(port), used->pci, used->distance));
      words.grounds.push_back(isolation(port));
    }
    return words;
  }

  const fabric::Fabric& fabric_;
  const Conclusion& conclusion_;
  Shortfall shortfall_;
  const Trial& trial_;
  Message error_;
};

}  // namespace

Words result_words(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  return ResultWords(fabric, conclusion).words();
}

}  // namespace rdma_probe::report
