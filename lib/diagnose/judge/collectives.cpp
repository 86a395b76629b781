#include <map>

#include "judge/nccl.hpp"

namespace rdma_probe::judge {

void explain_collectives(const fabric::Fabric& fabric, std::vector<Conclusion>& conclusions) {
  if (fabric.settings.mode != Mode::nccl) return;
  const auto add = [&](Severity severity, Part part, std::uint32_t node, const CollectiveResult& result) {
    const auto kind = fabric.run.collectives[result.collective].error_kind;
    const Cause cause = result.starved                   ? Cause::limited
                        : severity == Severity::untested ? Cause::nccl_untested
                        : severity == Severity::warning  ? Cause::transient
                        : !kind                          ? Cause::slow_collective
                        : kind == FailureKind::corrupt   ? Cause::corrupt
                                                         : Cause::broken;
    Conclusion& added = conclusions.emplace_back(Conclusion{severity, part, cause});
    added.node = node;
    added.nccl = NcclGrounds{result.nodes, result.collective, result.baseline_gbytes_per_s, result.yardstick};
  };
  std::vector<bool> fit = nodes_fit_for_collectives(fabric, conclusions);
  for (const CollectiveFamily& family : observe_collectives(fabric)) {
    std::vector<int> good(fit.size()), poor(fit.size());
    const auto counts = [&](const CollectiveResult& r) {
      return !r.abandoned && (family.scope == CollectiveScope::node || fabric.run.collectives[r.collective].split);
    };
    const auto all_fit = [&](const CollectiveResult& r) {
      return std::all_of(r.nodes.begin(), r.nodes.end(), [&](auto n) { return fit[n]; });
    };
    bool any_good = false;
    for (const auto& r : family.results)
      if (counts(r) && !r.poor)
        for (auto n : r.nodes) good[n] = 1, any_good = true;
    for (const auto& r : family.results) {
      if (!counts(r) || !r.poor || !any_good || !all_fit(r)) continue;
      if (std::count_if(r.nodes.begin(), r.nodes.end(), [&](auto n) { return !good[n]; }) != 1) continue;
      for (auto n : r.nodes)
        if (!good[n] && ++poor[n] == 3) add(Severity::fault, Part::node, n, r), fit[n] = false;
    }
    const CollectiveResult* left = nullptr;
    int left_count = 0;
    for (const auto& r : family.results) {
      if (r.starved && !counts(r)) add(Severity::warning, Part::fabric, 0, r);
      if (r.poor && all_fit(r)) left = left ? left : &r, ++left_count;
    }
    if (left) {
      const bool proved =
          !any_good && left_count >= 3 && fabric.run.collectives[left->collective].error_kind != FailureKind::broken;
      add(proved ? Severity::fault : Severity::untested, family.gpu ? Part::rail : Part::fabric, 0, *left);
      if (proved) return;
    }
  }
  const auto proved = nodes_proved_by_collectives(fabric);
  const bool said =
      std::any_of(conclusions.begin(), conclusions.end(), [](auto& c) { return c.severity != Severity::warning; });
  if (!said && std::count(proved.begin(), proved.end(), false) > 0)
    conclusions.emplace_back(Conclusion{Severity::untested, Part::fabric, Cause::nccl_untested}).nccl = NcclGrounds{};
}

}  // namespace rdma_probe::judge
