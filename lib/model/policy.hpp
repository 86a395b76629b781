#pragma once

#include <utility>

#include "base/fields.hpp"

namespace rdma_probe {
inline namespace model {

// The judge's thresholds. Each can be set under [judge]. A share is a fraction of 1.
struct Policy {
  // Of the baseline, that a NIC must reach. Nine in ten results of real adapters lie above it.
  double slow_nic_share = 0.88;
  // Of the baseline, that a link or a rail must reach. Healthy paths differ by a fifth with their PCIe placement.
  double slow_link_share = 0.70;
  // Noise lowers both limits, but never below this, so that a link that trained at half its rate is still caught.
  double noisy_share = 0.60;
  // How many standard deviations of the run's own noise a limit keeps from the baseline.
  double noise_deviations = 3;
  // The baseline is drawn from the best results, of which there must be this share, so a bad majority cannot set it.
  double baseline_share = 0.05;
  // Of the line rate, that good NICs must reach. Untuned hosts lose up to a fifth to PCIe and memory settings.
  double line_rate_share = 0.75;
  // Latency and loss are bad above this many times the baseline, plus their allowance.
  double excess_factor = 5;
  // Several switches and a long cable add this much between healthy NICs.
  double latency_allowance_us = 16;
  // Of the packets. Congestion control drops a few on a healthy lossy network.
  double loss_allowance_share = 0.004;
  // Of our own rate. Other traffic above this makes a port busy, since it can account for a good part of a shortfall.
  double busy_share = 0.05;
  // That a result of good parts is poor, until the run shows how often that is.
  double dip_chance = 0.1;
  // Results that lie this far apart are independent. Dips of real adapters last for about eight results of 0.5 s.
  double dip_length_s = 4;
  // That a run names a good part. A suspect is retested until bad luck is less likely than this.
  double false_alarm_chance = 0.001;
  // After so many retests a suspect is left unknown.
  double max_retests = 32;
  // Of the paths through a switch's uplinks, that must be bad to name the switch. Some flows find a good uplink.
  double switch_share = 0.75;
  // Of its usual rate, below which a flow has dipped. One that meets one or two others on an uplink keeps more.
  double dip_share = 0.3;
  // Of an even share, below which a sender is starved. Fair queueing by switch port can leave a distant one a fifth.
  double starved_share = 0.1;
  // A shorter dip is no event. TCP pauses for 0.2 s when it loses the last packet of a burst.
  double least_dip_s = 0.3;
  // A stall of a single flow is a fault if it lasts this long, which takes several retransmissions that all fail.
  double lasting_dip_s = 1;
  RDMA_PROBE_FIELDS(slow_nic_share, slow_link_share, noisy_share, noise_deviations, baseline_share, line_rate_share,
                    excess_factor, latency_allowance_us, loss_allowance_share, busy_share, dip_chance, dip_length_s,
                    false_alarm_chance, max_retests, switch_share, dip_share, starved_share, least_dip_s, lasting_dip_s)
};

// A field must lie above the first and may reach the second.
constexpr std::pair<double, double> policy_range(std::string_view name) {
  if (name.ends_with("_share") || name.ends_with("_chance")) return {0, 1};
  return {name == "excess_factor" ? 1 : 0, name.ends_with("_us") ? 1e6 : 100};
}

}  // namespace model
}  // namespace rdma_probe
