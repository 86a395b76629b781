#pragma once

#include <deque>
#include <queue>

#include "model/inventory.hpp"
#include "model/planned.hpp"
#include "options/settings.hpp"

namespace rdma_probe::coordinator {

// Which measurement may start next: the earliest that is due, and that neither disturbs nor is disturbed by those under
// way. Each claims a part of some resources, and waits for the first that has too little left.
class Schedule {
 public:
  using Id = std::uint32_t;                                   // counts up
  static constexpr std::uint32_t most_checks_per_node = 128;  // each end is a thread

  Schedule(const std::vector<Inventory>& nodes, const options::RunSettings& settings);

  Id add(Planned planned);
  std::optional<Id> start_next(double now_s);
  void finish(Id id);

  // Until it has finished.
  const Planned& operator[](Id id) const { return entries_[id - first_id_].planned; }
  bool is_waiting(Id id) const { return id >= first_id_ && entries_[id - first_id_].state == State::waiting; }
  Id next_id() const { return first_id_ + static_cast<Id>(entries_.size()); }
  bool empty() const { return entries_.empty(); }
  std::optional<double> next_due_s() const;
  // The agent spreads its threads over all the cores.
  bool has_idle_core(std::uint32_t node) const;

 private:
  template <class T>
  using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;
  using ResourceId = std::uint32_t;
  enum class State : std::uint8_t { not_due, waiting, running, finished };
  enum OfNode : std::uint8_t { whole_node, cores, threads, latency_tests, loads, first_nic };
  struct Entry {
    Planned planned;
    State state = State::not_due;
  };
  struct Claim {
    ResourceId resource = 0;
    std::uint64_t needed = 0;  // to be free before it starts
    std::uint64_t held = 0;
  };
  struct Resource {
    std::uint64_t used = 0;
    LeastFirst<Id> waiting;
  };

  void admit(Id id);
  void wake_first(ResourceId resource);
  const std::vector<Claim>& claims_of(const Planned& planned);
  void claim(ResourceId resource, std::uint64_t needed, std::uint64_t held);
  void claim_end(const Measurement& made, NicRef end, Side side);
  std::uint64_t core_share(const Measurement& made, NicRef end) const;
  ResourceId resource_of(NicRef nic);

  const std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  std::vector<ResourceId> first_resources_;                 // per node, and after them that of the whole fabric
  std::vector<std::vector<std::uint32_t>> sharing_groups_;  // per node and NIC
  std::vector<Resource> resources_;
  std::deque<Entry> entries_;
  Id first_id_ = 0;
  LeastFirst<std::pair<double, Id>> not_due_;
  LeastFirst<std::pair<Id, std::optional<ResourceId>>> candidates_;  // with the resource that woke it
  std::vector<Claim> claims_;
};

}  // namespace rdma_probe::coordinator
