#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "explain/messages.hpp"
#include "model/inventory.hpp"

namespace rdma_probe::explain {

// A node, and its NIC if that is known.
struct Place {
  std::string node;
  std::string device;
  RDMA_PROBE_FIELDS(node, device)
  auto operator<=>(const Place&) const = default;
};

// An IP address or GID in one spelling, or a host's name without its domain.
std::string plain_address(std::string_view text);
bool is_ip_address(const std::string& text);
std::string lid_address(std::int64_t lid);

// Where the job's ranks and addresses are. What has been seen in two places is in none, and gives an empty name.
class Places {
 public:
  void learn(const Message& message);
  void learn_rank(std::int64_t rank, const std::string& node, Number local_rank, Number pid);
  void learn_task(std::int64_t task, const std::string& node);
  void learn_address(const std::string& address, const Place& place);
  void learn_inventory(const Inventory& node);
  // A launcher inside the tasks started the ranks, so a task's number is not a rank.
  void note_launcher() { has_launcher_ = true; }
  // Joins what was learnt. `job_nodes` are in the order of their ranks, and may be empty.
  void settle(std::vector<std::string> job_nodes);

  std::string node_of_rank(std::int64_t rank) const;
  std::string node_of_task(std::int64_t task) const;
  Number rank_of_task(std::int64_t task) const;
  Number rank_of_process(const std::string& node, std::int64_t pid) const;
  Place place_of(const std::string& address) const;
  Number rank_count() const { return rank_count_; }
  std::int64_t highest_rank() const { return highest_rank_; }
  // Empty unless all are known.
  const std::vector<std::string>& job_nodes() const { return job_nodes_; }

 private:
  // A value that is absent once two differ.
  template <class Key, class Value>
  struct Agreed : std::map<Key, std::optional<Value>> {
    void add(const Key& key, const Value& value) {
      const auto [entry, is_new] = this->try_emplace(key, value);
      if (!is_new && entry->second != value) entry->second.reset();
    }
    std::optional<Value> get(const Key& key) const {
      const auto entry = this->find(key);
      return entry == this->end() ? std::nullopt : entry->second;
    }
  };
  struct RankPlaces {
    Agreed<std::int64_t, std::string> nodes;
    Agreed<std::pair<std::string, std::int64_t>, std::int64_t> by_process;
  };

  bool fits_blocks_of(std::int64_t size, const std::map<std::string, std::int64_t>& node_indexes) const;
  void find_block_sizes();

  RankPlaces ranks_;
  RankPlaces in_largest_group_;  // NCCL numbers the ranks of each communicator from 0
  Number rank_count_;
  std::int64_t highest_rank_ = -1;
  Agreed<std::int64_t, std::int64_t> local_ranks_;
  Agreed<std::int64_t, std::int64_t> tasks_of_ranks_;
  Agreed<std::int64_t, std::string> task_nodes_;
  Agreed<std::string, std::string> address_nodes_;
  Agreed<std::string, std::string> address_devices_;
  bool has_launcher_ = false;
  std::vector<std::string> job_nodes_;
  std::vector<std::int64_t> block_sizes_;  // the numbers of ranks on each node that fit all that is known
};

}  // namespace rdma_probe::explain
