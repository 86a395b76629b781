#include "explain/places.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::int64_t most_ranks_on_a_node = 1024;

}  // namespace

bool is_ip_address(const std::string& text) {
  in6_addr bytes{};
  return inet_pton(AF_INET, text.c_str(), &bytes) == 1 || inet_pton(AF_INET6, text.c_str(), &bytes) == 1;
}

std::string plain_address(std::string_view text) {
  std::string address(text.substr(0, text.find('%')));
  if (in6_addr bytes{}; inet_pton(AF_INET6, address.c_str(), &bytes) == 1) {
    char spelt[INET6_ADDRSTRLEN];
    return IN6_IS_ADDR_V4MAPPED(&bytes) ? inet_ntop(AF_INET, &bytes.s6_addr[12], spelt, sizeof spelt)
                                        : inet_ntop(AF_INET6, &bytes, spelt, sizeof spelt);
  }
  return is_ip_address(address) ? address : address.substr(0, address.find('.'));
}

std::string lid_address(std::int64_t lid) { return fmt::format("LID {}", lid); }

void Places::learn(const Message& message) {
  const std::string node = message.host.empty() ? "" : plain_address(message.host);
  if (!node.empty()) {
    if (message.task) learn_task(*message.task, node);
    const Place place{node, std::string(message.device)};
    if (!message.address.empty()) learn_address(plain_address(message.address), place);
    for (const std::string& alias : split(message.aliases, ",")) {
      if (alias.starts_with("LID ") || is_ip_address(alias)) learn_address(plain_address(alias), place);
    }
  }
  if (!message.rank) return;
  if (message.world) {
    if (message.world > rank_count_) in_largest_group_ = {};
    rank_count_ = std::max(rank_count_, message.world);
    if (message.world != rank_count_ || node.empty()) return;
    in_largest_group_.nodes.add(*message.rank, node);
    if (message.pid) in_largest_group_.by_process.add({node, *message.pid}, *message.rank);
    return;
  }
  learn_rank(*message.rank, node, message.local_rank, message.pid);
  if (!message.task) return;
  tasks_of_ranks_.add(*message.rank, *message.task);
  has_launcher_ |= message.rank != message.task;
}

void Places::learn_rank(std::int64_t rank, const std::string& node, Number local_rank, Number pid) {
  highest_rank_ = std::max(highest_rank_, rank);
  if (local_rank) local_ranks_.add(rank, *local_rank);
  if (node.empty()) return;
  ranks_.nodes.add(rank, node);
  if (pid) ranks_.by_process.add({node, *pid}, rank);
}

void Places::learn_task(std::int64_t task, const std::string& node) { task_nodes_.add(task, node); }

void Places::learn_address(const std::string& address, const Place& place) {
  address_nodes_.add(address, place.node);
  if (!place.device.empty()) address_devices_.add(address, place.device);
}

void Places::learn_inventory(const Inventory& node) {
  for (const InventoryNic& entry : node.nics) {
    const Nic& nic = entry.nic;
    const Place place{node.name, nic.is_rdma() ? fmt::format("{}:{}", nic.name, nic.port) : nic.name};
    if (nic.lid) learn_address(lid_address(*nic.lid), place);
    // An RDMA port is listed before the interface that shares its addresses.
    for (const NicAddress& address : nic.addresses) {
      const std::string text = plain_address(address.text);
      learn_address(text, address_devices_.contains(text) ? Place{node.name} : place);
    }
  }
}

bool Places::fits_blocks_of(std::int64_t size, const std::map<std::string, std::int64_t>& node_indexes) const {
  const std::int64_t count = size * std::ssize(job_nodes_);
  if (count <= highest_rank_ || rank_count_.value_or(count) != count) return false;
  for (const auto& [rank, node] : ranks_.nodes) {
    const auto index = node ? node_indexes.find(*node) : node_indexes.end();
    if (index == node_indexes.end() || index->second != rank / size) return false;
  }
  return std::ranges::all_of(local_ranks_, [&](const auto& local) { return local.second == local.first % size; });
}

void Places::find_block_sizes() {
  std::map<std::string, std::int64_t> node_indexes;
  for (const std::string& node : job_nodes_) node_indexes.try_emplace(node, std::ssize(node_indexes));
  for (std::int64_t size = 1; size <= most_ranks_on_a_node; ++size) {
    if (fits_blocks_of(size, node_indexes)) block_sizes_.push_back(size);
  }
}

void Places::settle(std::vector<std::string> job_nodes) {
  job_nodes_ = std::move(job_nodes);
  // The log shows only communicators that are smaller than the job.
  if (rank_count_ && (*rank_count_ <= highest_rank_ || *rank_count_ == 1)) rank_count_.reset();
  if (rank_count_) {
    ranks_.nodes.merge(in_largest_group_.nodes);
    ranks_.by_process.merge(in_largest_group_.by_process);
  }
  for (const auto& [rank, task] : tasks_of_ranks_) {
    if (const auto node = ranks_.nodes.get(rank); node && task) task_nodes_.add(*task, *node);
  }
  for (const auto& [rank, task] : tasks_of_ranks_) {
    if (const auto node = task ? task_nodes_.get(*task) : std::nullopt) ranks_.nodes.try_emplace(rank, *node);
  }
  if (!has_launcher_ && !task_nodes_.empty() && task_nodes_.rbegin()->first == highest_rank_) {
    for (const auto& [task, node] : task_nodes_) ranks_.nodes.try_emplace(task, node);
  }
  if (!job_nodes_.empty()) {
    find_block_sizes();
    if (block_sizes_.size() == 1) rank_count_ = block_sizes_.front() * std::ssize(job_nodes_);
  } else if (std::ssize(ranks_.nodes) == rank_count_.value_or(highest_rank_ + 1) && ranks_.nodes.size() > 1) {
    std::set<std::string> nodes;
    for (const auto& [rank, node] : ranks_.nodes) nodes.insert(node.value_or(""));
    if (!nodes.contains("")) job_nodes_.assign(nodes.begin(), nodes.end());
  }
}

std::string Places::node_of_rank(std::int64_t rank) const {
  if (ranks_.nodes.contains(rank)) return ranks_.nodes.get(rank).value_or("");
  if (!block_sizes_.empty()) {
    const auto index = static_cast<std::size_t>(rank / block_sizes_.front());
    if (std::cmp_equal(index, rank / block_sizes_.back()) && index < job_nodes_.size()) return job_nodes_[index];
  }
  // torchrun numbers a node's ranks in a row, so a rank's local rank tells which lower ranks share its node.
  const auto above = local_ranks_.upper_bound(rank);
  if (above == local_ranks_.end() || above->first - above->second.value_or(0) > rank) return "";
  return ranks_.nodes.get(above->first).value_or("");
}

std::string Places::node_of_task(std::int64_t task) const { return task_nodes_.get(task).value_or(""); }

Number Places::rank_of_task(std::int64_t task) const { return has_launcher_ ? std::nullopt : Number(task); }

Number Places::rank_of_process(const std::string& node, std::int64_t pid) const {
  return ranks_.by_process.get({node, pid});
}

Place Places::place_of(const std::string& address) const {
  if (!address.starts_with("LID ") && !is_ip_address(address)) return {address};
  const auto node = address_nodes_.get(address);
  return node ? Place{*node, address_devices_.get(address).value_or("")} : Place{};
}

}  // namespace rdma_probe::explain
