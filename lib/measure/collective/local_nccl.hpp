#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "collective/rank_process.hpp"
#include "model/inventory.hpp"
#include "node/nccl_settings.hpp"
#include "protocol/agent_settings.hpp"
#include "protocol/nccl.hpp"

namespace rdma_probe::collective {

// NCCL on the agent's own node: what its settings come to, the bootstrap listener, and in the mode nccl the ranks.
class LocalNccl {
 public:
  // Enters in the inventory what needs no GPU. See Starter for `held_task`.
  LocalNccl(const protocol::AgentSettings& settings, const node::NcclSettings& nccl, bool step_has_gpus,
            Descriptor held_task, Inventory& inventory);

  // It takes as long as the ranks do, so each order needs a thread. The order `kill` ends any other on those ranks.
  protocol::NcclAnswer obey(const protocol::NcclOrder& order);
  void end_ranks();

 private:
  using Ranks = std::map<std::uint32_t, std::shared_ptr<RankProcess>>;  // by GPU
  using Replies = std::map<std::uint32_t, rank::Reply>;

  void take(const protocol::NcclOrder& order, protocol::NcclAnswer& answer);
  void survey(protocol::NcclAnswer& answer);
  void start_ranks(std::optional<std::uint32_t> gpu, protocol::NcclAnswer& answer);
  void open_gpus(const Ranks& ranks, protocol::NcclAnswer& answer);
  void run(const protocol::NcclOrder& order, protocol::NcclAnswer& answer);
  std::shared_ptr<RankProcess> launch(std::uint32_t gpu, const std::string& program);
  Ranks running(std::optional<std::uint32_t> gpu);
  template <class MakeRequest>
  Replies ask(const Ranks& ranks, const MakeRequest& request_for);
  [[noreturn]] void fail(std::uint32_t gpu, RankProcess& process, const std::optional<rank::Reply>& reply);
  std::string end_rank(std::uint32_t gpu, RankProcess& process);
  void read_log(std::uint32_t gpu, RankProcess& process);

  protocol::NcclRun settings_;
  Duration call_limit_;
  std::string program_;  // as the ranks' wrapper can run it
  std::mutex mutex_;     // for all below; it is not held while a rank works
  Bootstrap bootstrap_;
  Descriptor listener_;
  std::optional<Starter> starter_;
  Ranks ranks_;
  NcclUse use_;
};

}  // namespace rdma_probe::collective
