#include "protocol/gate.hpp"

#include "support/catch.hpp"

using namespace rdma_probe;
using namespace rdma_probe::protocol;

namespace {

int stop_status_after(GatePolicy policy, std::initializer_list<GateEvent> events) {
  Gate gate(policy);
  for (const GateEvent event : events) gate.take(event);
  CHECK(gate.is_open() == (gate.stop_status() == 0));
  return gate.stop_status();
}

}  // namespace

TEST_CASE("the gate follows on-fail, and fault-status replaces the status of what it stops") {
  using enum GateEvent;
  const auto [on_fail, event, usual, chosen] = GENERATE(table<OnFail, GateEvent, int, int>({
      {OnFail::abort, healthy, 0, 0},
      {OnFail::abort, faulty, 1, 75},
      {OnFail::abort, untested, 0, 0},
      {OnFail::strict, healthy, 0, 0},
      {OnFail::strict, faulty, 1, 75},
      {OnFail::strict, untested, 3, 75},
      {OnFail::warn, faulty, 0, 0},
      {OnFail::warn, untested, 0, 0},
      {OnFail::warn, bad_usage, 2, 2},
      {OnFail::warn, cancelled, 3, 3},
  }));
  CHECK(stop_status_after({on_fail}, {event}) == usual);
  CHECK(stop_status_after({on_fail, 75}, {event}) == chosen);
}

TEST_CASE("the gate is shut until something opens it, and a cancellation shuts it for good") {
  using enum GateEvent;
  const GatePolicy policy{GENERATE(OnFail::abort, OnFail::strict, OnFail::warn)};
  CHECK(stop_status_after(policy, {}) != 0);
  for (const GateEvent event : {healthy, faulty, untested}) {
    CHECK(stop_status_after(policy, {cancelled, event}) != 0);
    CHECK(stop_status_after(policy, {event, cancelled, healthy}) != 0);
  }
  Gate gate(policy);
  gate.take(cancelled);
  gate.obey(0);
  CHECK_FALSE(gate.is_open());
}
