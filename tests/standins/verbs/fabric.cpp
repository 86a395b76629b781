#include "fabric.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

namespace verbs_standin {
namespace {

std::string fabric_path(const char* name) {
  const char* folder = std::getenv("STANDIN_FABRIC");
  if (folder == nullptr) std::abort();
  return std::string(folder) + "/" + name;
}

int fabric_file() {
  static const int file = open(fabric_path("fabric").c_str(), O_RDWR | O_CLOEXEC);
  return file;
}

// The kernel frees a file's lock when its holder is killed.
class FlowsLock {
 public:
  FlowsLock() { flock(fabric_file(), LOCK_EX); }
  FlowsLock(const FlowsLock&) = delete;
  FlowsLock& operator=(const FlowsLock&) = delete;
  ~FlowsLock() { flock(fabric_file(), LOCK_UN); }

 private:
  static inline std::mutex threads;
  std::lock_guard<std::mutex> thread_{threads};
};

// The flows that cross these lanes, those that cross theirs, and so on.
std::vector<SharedPair*> flows_meeting(const Lanes& start) {
  std::bitset<max_lanes> lanes;
  std::bitset<max_pairs> taken;
  std::vector<SharedPair*> flows;
  for (const Lane& lane : start) lanes.set(lane.id);
  for (std::size_t before = SIZE_MAX; before != flows.size();) {
    before = flows.size();
    for (std::uint32_t i = 0; i < fabric().flow_count; ++i) {
      SharedPair& pair = fabric().pairs[fabric().flows[i]];
      if (taken[i] || std::none_of(pair.flow.begin(), pair.flow.end(), [&](Lane lane) { return lanes[lane.id]; }))
        continue;
      taken.set(i);
      flows.push_back(&pair);
      for (const Lane& lane : pair.flow) lanes.set(lane.id);
    }
  }
  return flows;
}

// The fullest lane is split evenly, and what its flows leave of other lanes goes to the rest.
void share_lanes(std::vector<SharedPair*> flows) {
  std::map<std::uint32_t, double> left_gbps;
  while (!flows.empty()) {
    std::map<std::uint32_t, int> users;
    for (const SharedPair* pair : flows) {
      for (const Lane& lane : pair->flow) {
        left_gbps.try_emplace(lane.id, lane.gbps);
        ++users[lane.id];
      }
    }
    Lane fullest{0, 1e9};
    for (const auto& [id, count] : users) {
      if (left_gbps[id] / count < fullest.gbps) fullest = {id, left_gbps[id] / count};
    }
    std::erase_if(flows, [&](SharedPair* pair) {
      if (std::none_of(pair->flow.begin(), pair->flow.end(), [&](Lane lane) { return lane.id == fullest.id; }))
        return false;
      pair->gbps = fullest.gbps;
      for (const Lane& lane : pair->flow) left_gbps[lane.id] -= fullest.gbps;
      return true;
    });
  }
}

}  // namespace

void Counter::add(std::uint64_t amount, Nanoseconds refresh_ns) {
  read(refresh_ns);
  total += amount;
}

std::uint64_t Counter::read(Nanoseconds refresh_ns) {
  if (refresh_ns == 0) return total;
  const Nanoseconds current = real_time() / refresh_ns;
  if (period.exchange(current) != current) shown = total.load();
  return shown;
}

Fabric& fabric() {
  static Fabric& shared = []() -> Fabric& {
    const bool sized = ftruncate(fabric_file(), sizeof(Fabric)) == 0;
    void* pages = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fabric_file(), 0);
    if (sized && pages != MAP_FAILED) return *static_cast<Fabric*>(pages);
    std::perror("the stand-in's fabric");
    std::abort();
  }();
  return shared;
}

SharedPair* find_pair(std::uint32_t number) {
  SharedPair& pair = fabric().pairs[number % max_pairs];
  return number != 0 && pair.number == number ? &pair : nullptr;
}

void start_flow(SharedPair& pair, const Lanes& lanes) {
  const FlowsLock lock;
  pair.flow = lanes;
  fabric().flows[fabric().flow_count++] = pair.number % max_pairs;
  share_lanes(flows_meeting(lanes));
}

void end_flow(SharedPair& pair) {
  if (pair.flow.count == 0) return;
  const FlowsLock lock;
  auto& flows = fabric().flows;
  const std::uint32_t last = --fabric().flow_count;
  std::swap(*std::find(flows.begin(), flows.end(), pair.number % max_pairs), flows[last]);
  share_lanes(flows_meeting(pair.flow));
  pair.flow = {};
}

int refuse(int code, const std::string& reason) {
  std::ofstream(fabric_path("refused"), std::ios::app) << reason + "\n";
  return errno = code;
}

}  // namespace verbs_standin
