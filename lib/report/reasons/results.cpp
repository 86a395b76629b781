#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "report/reasons/reasons.hpp"
#include "report/wording.hpp"

namespace rdma_probe::report {
namespace {

class ResultReason {
 public:
  ResultReason(const fabric::Fabric& fabric, const Conclusion& conclusion)
      : fabric_(fabric),
        conclusion_(conclusion),
        shortfall_(conclusion.shortfall.value_or(Shortfall{})),
        trial_(fabric.run.trials[shortfall_.trial]) {}

  std::string text() const {
    switch (conclusion_.cause) {
      case Cause::shortfall:
        return blame();
      case Cause::not_run:
        return conclusion_.part == Part::node
                   ? result()
                   : fmt::format("on {}: {}", nodes_of(fabric_, conclusion_.members), error());
      case Cause::corrupt:
        return trial_.measurement.purpose == Purpose::gpu_path ? gpu_path_failure() : error();
      case Cause::broken_gpu_path:
        return gpu_path_failure();
      case Cause::busy:
        return against() + "; a port also carried other traffic, so probe again when it is idle";
      case Cause::limited:
        return against() + "; the step's CPUs, memory or GPUs limited it";
      case Cause::transient:
        return against() + "; it did well when measured again";
      case Cause::congested:
        return against() + "; other traffic, or the scan's own, shared an uplink with it";
      case Cause::isolated:
        return "the job is taken not to use it; name it with dev if it does: " + error();
      case Cause::partly_reachable:
        return "the NICs seem to be on one network, and reach others but not each other: " + error();
      case Cause::misconfigured:
        return fmt::format("{}; for {}, {}", inventory_reason(fabric_, conclusion_), fabric_.label(conclusion_.port),
                           against());
      case Cause::held_back:
        return fmt::format(
            "links like that of {} first reached {}, but {} alone with {} QPs of {}: they share a bottleneck or need "
            "that much in flight, so the verdict rests on the retests",
            fabric_.label(conclusion_.port), figure(shortfall_.expected), result(), trial_.measurement.qps,
            format_size(trial_.measurement.size_bytes));
      case Cause::below_line_rate:
        return fmt::format("on links like that of {}, {}", fabric_.label(conclusion_.port), against());
      case Cause::uneven_rails:
        return fmt::format("{} on the rail of {}, and {} on that of {}; if they should be alike, set min-gbps",
                           result(), fabric_.label(conclusion_.port), figure(shortfall_.expected),
                           fabric_.label(conclusion_.peer));
      case Cause::slow_gpu_path:
        return slow_gpu_path();
      default:
        return against() + (conclusion_.failed_retests > 0 ? "; the retests could neither confirm nor clear it"
                                                           : "; no retest has confirmed or cleared it");
    }
  }

 private:
  std::string error() const { return trial_.outcome.failure.value_or(Failure{}).reason; }

  std::string figure(double score) const {
    const double value = figure_of(shortfall_.metric, score, fabric_.run.policy);
    if (shortfall_.metric == Metric::loss) return fmt::format("{:.1f}%", 100 * value);
    return shortfall_.metric == Metric::bandwidth ? rate_text(value) : fmt::format("{:.4g} us", value);
  }

  // "write_bw reaches 190 Gb/s".
  std::string result() const {
    const std::string_view test = name_of(trial_.measurement.test);
    if (shortfall_.metric == Metric::reach) return error();
    if (shortfall_.score == 0) return fmt::format("{} fails ({})", test, error());
    const std::string value = figure(shortfall_.score);
    if (shortfall_.metric == Metric::loss) return fmt::format("{} loses or resends {} of its packets", test, value);
    if (shortfall_.metric == Metric::bandwidth) return fmt::format("{} reaches {}", test, value);
    return fmt::format("{} takes {} {}", test, shortfall_.metric == Metric::least_latency ? "at least" : "a median of",
                       value);
  }

  std::string against() const {
    if (shortfall_.score == 0 || shortfall_.yardstick == Yardstick::estimate) return result();
    const std::string expected = figure(shortfall_.expected);
    if (shortfall_.yardstick == Yardstick::peers) return fmt::format("{} against {} on like links", result(), expected);
    if (shortfall_.yardstick == Yardstick::line_rate) {
      return fmt::format("{}, {:.0f}% of the line rate of {}", result(), 100 * shortfall_.score / shortfall_.expected,
                         expected);
    }
    return fmt::format("{} against a {} of {}", result(),
                       shortfall_.metric == Metric::bandwidth ? "minimum" : "maximum", expected);
  }

  std::string blame() const {
    const Part part = conclusion_.part;
    const bool of_nic = part == Part::nic || part == Part::node || part == Part::leaf;
    const bool undecided = part == Part::link && !conclusion_.peer_good;
    if (shortfall_.metric == Metric::reach) {
      if (conclusion_.port == conclusion_.peer) return "it cannot reach itself: " + error();
      if (of_nic)
        return fmt::format("it reaches no peer, not even {}, which reaches others: {}", fabric_.label(conclusion_.peer),
                           error());
      if (conclusion_.peer_good && part == Part::link)
        return "both NICs reach other peers, but not each other: " + error();
      return fmt::format("nothing gets through{}: {}",
                         undecided ? ", and the evidence cannot tell which end is at fault" : "", error());
    }
    std::string text = against();
    if (of_nic && conclusion_.peer_good) text += ", with peers that do better";
    if (conclusion_.failed_retests > 0) text += ", also in " + counted(conclusion_.failed_retests, "retest");
    if (part != Part::link) return text;
    return text +
           (undecided ? "; the evidence cannot tell which end is at fault" : "; both NICs do well with other peers");
  }

  std::string gpu_path_failure() const {
    return fmt::format("it works on host memory, but not with GPU {}: {}{}",
                       trial_.outcome.client.gpu.value_or(GpuUse{}).pci, error(), isolation(conclusion_.port));
  }

  // ACS is known only where the prolog, as root, has read it.
  std::string isolation(PortId port) const {
    const std::optional<PciFunction>& pci = fabric_.ports[port].nic().pci;
    std::vector<std::string> facts;
    if (pci && pci->acs_redirects)
      facts.emplace_back(*pci->acs_redirects ? "ACS redirects peer-to-peer traffic" : "ACS is off");
    if (pci && pci->iommu)
      facts.push_back("the IOMMU is " + std::string(pci->iommu == "passthrough" ? "in pass-through" : *pci->iommu));
    return facts.empty() ? "" : fmt::format("; above {}, {}", fabric_.label(port), join(facts, " and "));
  }

  std::string slow_gpu_path() const {
    std::string text = fmt::format(
        "{} on GPU memory against {} on host memory; the usual causes are the distance from the NIC to the GPU, PCIe "
        "ACS being on, and an IOMMU that is not in pass-through",
        result(), figure(shortfall_.expected));
    for (const auto& [port, gpu] :
         {std::pair{conclusion_.port, trial_.outcome.client.gpu}, {conclusion_.peer, trial_.outcome.server.gpu}}) {
      if (gpu)
        text += fmt::format("; the distance from {} to GPU {} is {}", fabric_.label(port), gpu->pci, gpu->distance) +
                isolation(port);
    }
    return text;
  }

  const fabric::Fabric& fabric_;
  const Conclusion& conclusion_;
  Shortfall shortfall_;
  const Trial& trial_;
};

}  // namespace

std::string result_reason(const fabric::Fabric& fabric, const Conclusion& conclusion) {
  return ResultReason(fabric, conclusion).text();
}

}  // namespace rdma_probe::report
