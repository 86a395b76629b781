#pragma once

#include "coordinator/nccl_orders.hpp"
#include "coordinator/progress.hpp"
#include "coordinator/size_ladder.hpp"
#include "options/settings.hpp"

namespace rdma_probe::coordinator {

// Leads the ranks through their communicators a step at a time, each with a deadline. A rank that leaves before the
// others have finished would strand them, so every step waits for all.
class CollectiveRunner {
 public:
  // What the nodes say of their library goes into their inventories.
  CollectiveRunner(Fleet& fleet, NcclOrders& orders, std::vector<Inventory>& nodes,
                   const options::RunSettings& settings, Progress& progress, std::function<double()> now_s)
      : fleet_(fleet),
        orders_(orders),
        nodes_(nodes),
        settings_(settings),
        progress_(progress),
        now_s_(std::move(now_s)) {}

  // Starts a rank for every GPU.
  void start_ranks();
  // Communicators that share a node take turns to be timed. What was interrupted has no result.
  std::vector<Collective> run(const std::vector<Communicator>& round);

 private:
  struct Team {
    Communicator plan;
    std::vector<std::uint32_t> first_ranks;  // of each node
    std::uint32_t ranks = 0;
    std::string id;
    std::optional<SizeLadder> ladder;
    std::size_t operation = 0;                                 // the one that is under way
    std::vector<std::optional<protocol::NcclAnswer>> answers;  // to the last step
    std::optional<Failure> failure;
  };
  using Teams = std::vector<Team*>;

  Team make_team(const Communicator& plan) const;
  void run_together(const Teams& teams);
  void time_together(Teams teams);
  void take_run(Team& team, bool disturbed);
  void record(const Team& team, Collective result);
  void step(Teams teams, protocol::NcclStep step);
  protocol::NcclOrder order_for(const Team& team, std::size_t member, protocol::NcclStep step) const;
  Duration limit_of(const Team& team, protocol::NcclStep step) const;
  void find_failure(Team& team, protocol::NcclStep step);
  void kill(const Teams& teams);
  void take_facts(std::uint32_t node, const protocol::NcclAnswer& answer);
  std::uint32_t resumptions(const Teams& teams) const;

  Fleet& fleet_;
  NcclOrders& orders_;
  std::vector<Inventory>& nodes_;
  const options::RunSettings& settings_;
  Progress& progress_;
  std::function<double()> now_s_;
  std::uint64_t most_bytes_ = std::uint64_t{1} << 30;
  std::uint32_t rounds_ = 0;
  std::vector<Collective> results_;
};

}  // namespace rdma_probe::coordinator
