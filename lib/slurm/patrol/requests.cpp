#include "patrol/requests.hpp"

#include <algorithm>
#include <ctime>

#include "job/root_files.hpp"

namespace rdma_probe::patrol {
namespace {

constexpr std::size_t scans_per_user_and_hour = 5;

std::string in_words(const job::TestRequest& request) {
  return fmt::format("job {} of user {} asks for a test of {}", request.job_id, request.uid, request.node);
}

}  // namespace

Requests::Requests(DrainRecord& record, const SlurmNodes& nodes) : record_(record) {
  for (job::TestRequest& request : job::waiting_requests()) {
    const auto node = nodes.find(request.node);
    const auto state = record.nodes.find(request.node);
    const char* obstacle = nullptr;
    if (node == nodes.end() || !node->second.kind.partition.is_up) {
      obstacle = "the patrol has no such node";
    } else if (node->second.reason) {
      obstacle = "it is out of service already";
    } else if (state != record.nodes.end() && state->second.tested_at_s > request.made_at_s) {
      obstacle = "it has been tested since";
    } else if (!has_scans_left(request.uid)) {
      obstacle = "that user's requests have had this hour's scans";
    } else {
      waiting_.push_back(std::move(request));
      continue;
    }
    remarks_.push_back(fmt::format("{}, but {}", in_words(request), obstacle));
    job::remove_tree(request.file);
  }
}

bool Requests::has_scans_left(uid_t user) const {
  const auto scans = record_.requested_at_s.find(std::to_string(user));
  return scans == record_.requested_at_s.end() || scans->second.size() < scans_per_user_and_hour;
}

Nodes Requests::nodes() const {
  std::set<std::string> names;
  for (const job::TestRequest& request : waiting_) {
    if (has_scans_left(request.uid)) names.insert(request.node);
  }
  return {names.begin(), names.end()};
}

std::set<std::string> Requests::users_of(const Nodes& nodes) const {
  std::set<std::string> users;
  for (const job::TestRequest& request : waiting_) {
    if (std::ranges::count(nodes, request.node) > 0) users.insert(std::to_string(request.uid));
  }
  return users;
}

void Requests::charge_for(const Nodes& nodes) {
  for (const job::TestRequest& request : waiting_) {
    if (std::ranges::count(nodes, request.node) > 0) remarks_.push_back(in_words(request));
  }
  for (const std::string& user : users_of(nodes)) record_.requested_at_s[user].push_back(std::time(nullptr));
}

void Requests::close(const Nodes& tested, const Nodes& drained) {
  Nodes rightly = tested;
  std::erase_if(rightly, [&](const std::string& node) { return std::ranges::count(drained, node) == 0; });
  for (const std::string& user : users_of(rightly)) record_.requested_at_s[user].pop_back();
  const auto is_served = [&](const job::TestRequest& request) { return std::ranges::count(tested, request.node) > 0; };
  for (const job::TestRequest& request : waiting_) {
    if (is_served(request)) job::remove_tree(request.file);
  }
  std::erase_if(waiting_, is_served);
}

}  // namespace rdma_probe::patrol
