#include "coordinator/schedule.hpp"

#include <algorithm>
#include <cmath>

#include "node/rates.hpp"

namespace rdma_probe::coordinator {
namespace {

// Of any resource. What many may share takes 1 of it.
constexpr std::uint64_t all = std::uint64_t{1} << 48;

}  // namespace

Schedule::Schedule(const std::vector<Inventory>& nodes, const options::RunSettings& settings)
    : nodes_(nodes), settings_(settings), first_resources_(1), sharing_groups_(nodes.size()) {
  for (const Inventory& node : nodes)
    first_resources_.push_back(first_resources_.back() + first_nic + node.nics.size());
  resources_.resize(first_resources_.back() + 1);
}

// NICs that share a PCIe link which cannot carry them all take turns, as if they were one.
Schedule::ResourceId Schedule::resource_of(NicRef nic) {
  std::vector<std::uint32_t>& groups = sharing_groups_[nic.node];
  if (groups.empty()) groups = node::pcie_sharing_groups(nodes_[nic.node]);
  return first_resources_[nic.node] + first_nic + (nic.nic < groups.size() ? groups[nic.nic] : nic.nic);
}

// A card that moves large messages by itself needs a core only to top up its queue, so several can take turns on one.
std::uint64_t Schedule::core_share(const Measurement& made, NicRef end) const {
  constexpr std::uint64_t large_message_bytes = 32 << 10;
  constexpr double messages_per_core_s = 6.5e6;  // posted in batches, with the switches between NICs
  constexpr std::uint64_t most_nics_per_core = 8;
  const std::uint64_t core = all / std::max(nodes_[end.node].cores, 1U);
  const Nic& nic = nodes_[end.node].nics[end.nic].nic;
  if (made.engine() != Engine::bandwidth || made.size_bytes < large_message_bytes || !nic.is_rdma() ||
      nic.verbs_on_cpu() || !nic.rate_gbps || settings_.plan.hand_tuned || settings_.agent.bench.verify ||
      settings_.plan.gpu_memory || made.purpose == Purpose::gpu_path) {
    return core;
  }
  const double messages_per_s = *nic.rate_gbps * 1e9 / 8 / static_cast<double>(made.size_bytes);
  const auto parts = static_cast<std::uint64_t>(std::ceil(messages_per_s / messages_per_core_s * most_nics_per_core));
  return core / most_nics_per_core * std::clamp<std::uint64_t>(parts, 1, most_nics_per_core);
}

// Two ends on one node claim the same resources, and together get at most all of each.
void Schedule::claim(ResourceId resource, std::uint64_t needed, std::uint64_t held) {
  auto known = std::find_if(claims_.begin(), claims_.end(), [&](auto& each) { return each.resource == resource; });
  if (known == claims_.end()) known = claims_.insert(known, {resource});
  *known = {resource, std::min(known->needed + needed, all), std::min(known->held + held, all)};
}

// A retest has its nodes to itself, since their NICs can share a PCIe link or memory. Load would inflate a latency, so
// a node takes none from the time that it has a latency test to make.
void Schedule::claim_end(const Measurement& made, NicRef end, Side side) {
  const ResourceId node = first_resources_[end.node];
  const auto take = [&](ResourceId resource, std::uint64_t amount) { claim(resource, amount, amount); };
  if (made.engine() == Engine::reach) return take(node + threads, all / most_checks_per_node);
  const bool is_latency = made.engine() == Engine::latency;
  claim(node + (is_latency ? loads : latency_tests), all, 0);
  if (!is_latency) take(node + loads, 1);
  take(resource_of(end), all);
  take(node + whole_node, made.retest || made.shares_nic ? all : 1);
  if (side == Side::client || made.duplex || settings_.agent.bench.server_is_busy(made.test))
    take(node + cores, core_share(made, end));
}

const std::vector<Schedule::Claim>& Schedule::claims_of(const Planned& planned) {
  const ResourceId whole_fabric = first_resources_.back();
  claims_.clear();
  planned.visit_ends([&](NicRef end, Side side) { claim_end(planned.measurement, end, side); });
  if (const auto count = planned.max_concurrent) claim(whole_fabric, all / *count, all / *count);
  for (const auto [id, alone] : planned.cables) {
    resources_.resize(std::max<std::size_t>(resources_.size(), whole_fabric + 2 + id));
    claim(whole_fabric + 1 + id, alone ? all : 1, alone ? all : 1);
  }
  return claims_;
}

Schedule::Id Schedule::add(Planned planned) {
  const Id id = next_id();
  const double not_before_s = entries_.emplace_back(Entry{std::move(planned)}).planned.not_before_s;
  not_before_s > 0 ? not_due_.emplace(not_before_s, id) : admit(id);
  return id;
}

void Schedule::admit(Id id) {
  Entry& entry = entries_[id - first_id_];
  entry.state = State::waiting;
  candidates_.emplace(id, std::nullopt);
  if (entry.planned.measurement.engine() != Engine::latency) return;
  entry.planned.visit_ends([&](NicRef end, Side) { ++resources_[first_resources_[end.node] + latency_tests].used; });
}

void Schedule::wake_first(ResourceId resource) {
  LeastFirst<Id>& waiting = resources_[resource].waiting;
  if (waiting.empty() || resources_[resource].used == all) return;
  candidates_.emplace(waiting.top(), resource);
  waiting.pop();
}

// Those that wait for one resource are woken one after another, until it is again too short for one.
std::optional<Schedule::Id> Schedule::start_next(double now_s) {
  for (; !not_due_.empty() && not_due_.top().first <= now_s; not_due_.pop()) admit(not_due_.top().second);
  while (!candidates_.empty()) {
    const auto [id, woken_by] = candidates_.top();
    candidates_.pop();
    const std::vector<Claim>& claims = claims_of((*this)[id]);
    const auto lacking = std::find_if(claims.begin(), claims.end(), [&](const Claim& each) {
      return resources_[each.resource].used + each.needed > all;
    });
    if (lacking != claims.end()) {
      if (woken_by && woken_by != lacking->resource) wake_first(*woken_by);
      resources_[lacking->resource].waiting.push(id);
      continue;
    }
    for (const Claim& each : claims) resources_[each.resource].used += each.held;
    if (woken_by) wake_first(*woken_by);
    entries_[id - first_id_].state = State::running;
    return id;
  }
  return std::nullopt;
}

void Schedule::finish(Id id) {
  Entry& entry = entries_[id - first_id_];
  for (const Claim& each : claims_of(entry.planned)) {
    resources_[each.resource].used -= each.held;
    if (each.held > 0) wake_first(each.resource);
  }
  entry.planned.visit_ends([&](NicRef end, Side) {
    const ResourceId tests = first_resources_[end.node] + latency_tests;
    if (entry.planned.measurement.engine() == Engine::latency && --resources_[tests].used == 0) wake_first(tests);
  });
  entry = {.state = State::finished};
  for (; !entries_.empty() && entries_.front().state == State::finished; ++first_id_) entries_.pop_front();
}

std::optional<double> Schedule::next_due_s() const {
  return not_due_.empty() ? std::nullopt : std::optional(not_due_.top().first);
}

bool Schedule::has_idle_core(std::uint32_t node) const {
  return resources_[first_resources_[node] + whole_node].used < nodes_[node].cores;
}

}  // namespace rdma_probe::coordinator
