#include "model/conclusion.hpp"

namespace rdma_probe {
inline namespace model {
namespace {

// With this added before the inverse is taken, a score falls to 1 / excess_factor of another just where its figure is
// that many times the other's, plus the allowance.
double offset_of(Metric metric, const Policy& policy) {
  const double allowance = metric == Metric::loss ? policy.loss_allowance_share : policy.latency_allowance_us;
  return metric == Metric::median_latency ? 0 : allowance / (policy.excess_factor - 1);
}

}  // namespace

FindingKind kind_of(Part part) {
  if (!is_shared(part))
    return part == Part::nic ? FindingKind::nic : part == Part::node ? FindingKind::node : FindingKind::link;
  if (part == Part::rail) return FindingKind::rail;
  return part == Part::fabric ? FindingKind::fabric
         : part == Part::path ? FindingKind::path
                              : FindingKind::network_switch;
}

double inverse_score(Metric metric, double figure, const Policy& policy) {
  return 1 / std::max(figure + offset_of(metric, policy), 1e-9);
}

double figure_of(Metric metric, double score, const Policy& policy) {
  if (metric == Metric::reach || metric == Metric::bandwidth || score == 0) return score;
  return std::max(0.0, 1 / score - offset_of(metric, policy));
}

}  // namespace model
}  // namespace rdma_probe
