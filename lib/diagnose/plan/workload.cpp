#include "plan/workload.hpp"

#include <algorithm>
#include <tuple>

#include <functional>
#include "base/error.hpp"
#include "base/units.hpp"
#include "node/rates.hpp"

namespace rdma_probe::plan {
namespace {

constexpr std::uint64_t any_size = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint32_t first_tcp_streams = 4;
constexpr std::uint32_t raised_tcp_streams = 8;
constexpr std::uint32_t raised_qps = 4;
// Below this one queue pair fills any link, and more of them only queue up until they time out.
constexpr double raised_qps_min_gbps = 1;
constexpr std::uint64_t raised_size_bytes = 1 << 20;
// Below this a message of the raised size takes over a millisecond, and a short measurement would see too few.
constexpr double raised_size_min_gbps = 8;

bool offers(const NicAbilities& can, Verb verb) {
  return verb == Verb::write ? can.write : verb == Verb::read ? can.read : verb == Verb::send || can.atomic;
}

std::uint64_t size_limit(const NicAbilities& can, Test test) {
  return (verb_of(test) == Verb::send ? can.max_send_bytes : can.max_rdma_bytes).value_or(any_size);
}

}  // namespace

Workload::Workload(const Fabric& fabric) : fabric_(fabric) {
  std::map<std::tuple<Transport, bool, bool, bool, std::uint64_t, std::uint64_t>, std::uint32_t> classes;
  for (PortId id = 0; id < fabric.ports.size(); ++id) {
    const NicAbilities& can = fabric.ports[id].entry->abilities;
    const std::tuple key(fabric.transport_of(id), can.write, can.read, can.atomic, size_limit(can, Test::send_bw),
                         size_limit(can, Test::write_bw));
    ability_class_.push_back(classes.try_emplace(key, classes.size()).first->second);
  }
}

NicAbilities Workload::shared_abilities(const Link& link) const {
  if (fabric_.tcp) return {.write = false, .read = false, .atomic = false};
  const NicAbilities& ours = fabric_.ports[link.server].entry->abilities;
  const NicAbilities& theirs = fabric_.ports[link.client].entry->abilities;
  return {ours.write && theirs.write, ours.read && theirs.read,
          ours.atomic && theirs.atomic && fabric_.transport_of(link.server) == Transport::rc,
          std::min(size_limit(ours, Test::send_bw), size_limit(theirs, Test::send_bw)),
          std::min(size_limit(ours, Test::write_bw), size_limit(theirs, Test::write_bw))};
}

std::vector<Test> Workload::choose_tests(const Link& link, const NicAbilities& can) {
  const bool asked = !fabric_.settings.tests.empty();
  std::vector<Test> tests;
  for (const Test wanted : asked ? fabric_.settings.tests : std::vector{Test::write_bw, Test::read_lat}) {
    const Verb verb = verb_of(wanted);
    Test test = wanted;
    if (!offers(can, verb) && fabric_.settings.tests.size() == enum_names(Test{}).size()) {
      adaptations_.insert({Adaptation::Kind::test_left_out, bandwidth_test(verb)});
      continue;
    }
    if (!offers(can, verb)) {
      const Transport transport = fabric_.transport_of(link.server);
      const Verb nearest = can.read ? Verb::read : Verb::send;
      test = is_latency(wanted) ? latency_test(nearest) : bandwidth_test(nearest);
      if (verb == Verb::atomic && transport != Transport::rc) {
        throw UsageError("{} cannot run: {} has no atomic operations; try {}", name_of(wanted),
                         fabric_.tcp ? "TCP" : "EFA's SRD transport", name_of(test));
      }
      if (asked && !fabric_.tcp) {
        const PortId lacking = offers(fabric_.ports[link.server].entry->abilities, verb) ? link.client : link.server;
        throw UsageError("{} cannot run: {} does not support RDMA {}; try {}", name_of(wanted), fabric_.label(lacking),
                         name_of(verb), name_of(test));
      }
      adaptations_.insert({Adaptation::Kind::test_replaced, wanted, test});
    }
    if (std::find(tests.begin(), tests.end(), test) == tests.end()) tests.push_back(test);
  }
  return tests;
}

std::vector<std::uint64_t> Workload::choose_sizes(const Link& link, Test test, const NicAbilities& can) {
  const std::uint64_t limit = size_limit(can, test);
  const std::vector<std::uint64_t>& asked = fabric_.settings.sizes_bytes;
  if (verb_of(test) == Verb::atomic) {
    if (!asked.empty() && asked != std::vector{default_size_bytes(test)})
      adaptations_.insert({Adaptation::Kind::size_fixed});
    return {default_size_bytes(test)};
  }
  if (asked.empty()) return {std::min(default_size_bytes(test), limit)};

  std::vector<std::uint64_t> sizes;
  for (const std::uint64_t size : asked) {
    if (size <= limit && std::find(sizes.begin(), sizes.end(), size) == sizes.end()) sizes.push_back(size);
  }
  if (sizes.empty()) {
    throw UsageError("{} cannot run at {}: between {} and {} a message can be at most {}; choose a smaller size",
                     name_of(test), format_size(*std::min_element(asked.begin(), asked.end())),
                     fabric_.label(link.server), fabric_.label(link.client), format_size(limit));
  }
  if (*std::max_element(asked.begin(), asked.end()) > limit) {
    adaptations_.insert({Adaptation::Kind::sizes_left_out, test, test, limit});
  }
  return sizes;
}

const std::vector<Step>& Workload::steps_of(const Link& link) {
  std::vector<Step>& steps = steps_[{ability_class_[link.server], ability_class_[link.client]}];
  if (!steps.empty()) return steps;
  const NicAbilities can = shared_abilities(link);
  for (const Test test : choose_tests(link, can)) {
    const std::vector<std::uint64_t> sizes = choose_sizes(link, test, can);
    const std::uint64_t judged =
        *std::min_element(sizes.begin(), sizes.end(), std::bind_front(is_better_headline, test));
    for (const std::uint64_t size : sizes) steps.push_back({test, size, Purpose::measure, size == judged});
    if (fabric_.settings.gpu_memory && !is_latency(test)) steps.push_back({test, judged, Purpose::host_baseline, true});
  }
  for (const Step& step : steps) {
    if (std::find(distinct_steps_.begin(), distinct_steps_.end(), step) == distinct_steps_.end()) {
      distinct_steps_.push_back(step);
    }
  }
  return steps;
}

Measurement Workload::measurement(const Link& link, const Step& step) const {
  const std::uint32_t automatic = fabric_.tcp && !fabric_.coverage.across_rails
                                      ? first_tcp_streams
                                      : std::max(node::queue_pairs_to_fill(fabric_.ports[link.server].nic()),
                                                 node::queue_pairs_to_fill(fabric_.ports[link.client].nic()));
  return {.server = fabric_.ports[link.server].ref,
          .client = fabric_.ports[link.client].ref,
          .test = step.test,
          .transport = fabric_.transport_of(link.server),
          .purpose = step.purpose,
          .qps = is_latency(step.test) ? 1 : fabric_.settings.qps.value_or(automatic),
          .size_bytes = step.size_bytes,
          .quick = is_quick(step.purpose)};
}

// Precision is for `pair` and `matrix`, and for a user who names a test, a size or a bound.
bool Workload::is_quick(Purpose purpose) const {
  const PlanSettings& settings = fabric_.settings;
  if (settings.min_gbps || settings.max_latency_us) return purpose == Purpose::baseline;
  if (purpose != Purpose::measure && purpose != Purpose::host_baseline) return true;
  return fabric_.coverage.several_peers && settings.tests.empty() && settings.sizes_bytes.empty();
}

Measurement Workload::reach_check(const Link& link) {
  Measurement check = measurement(link, steps_of(link).front());
  check.purpose = Purpose::reach;
  return check;
}

Measurement Workload::retest(const Link& link, const Measurement& like, double expected_gbps) const {
  const std::uint64_t limit_bytes = size_limit(shared_abilities(link), like.test);
  const bool on_host_instead = fabric_.settings.gpu_memory && like.purpose != Purpose::measure;
  Measurement again = measurement(link, {like.test, std::min(like.size_bytes, limit_bytes),
                                         on_host_instead ? Purpose::host_baseline : Purpose::measure});
  again.retest = true;
  again.quick = false;
  if (expected_gbps < raised_qps_min_gbps || fabric_.settings.qps || fabric_.coverage.across_rails) return again;
  again.qps = std::max(again.qps, fabric_.tcp ? raised_tcp_streams : raised_qps);
  if (fabric_.settings.sizes_bytes.empty() && verb_of(like.test) != Verb::atomic &&
      expected_gbps >= raised_size_min_gbps) {
    again.size_bytes = std::min(raised_size_bytes, limit_bytes);
  }
  return again;
}

}  // namespace rdma_probe::plan
