#pragma once

// Whether a step's command starts. The coordinator decides with this, and so does a task that no verdict reaches.
// Header-only: the plugin includes it.

#include <cstdint>
#include <optional>

#include "base/error.hpp"
#include "base/fields.hpp"

namespace rdma_probe::protocol {

enum class OnFail : std::uint8_t { abort, strict, warn, requeue };
RDMA_PROBE_ENUM_NAMES(OnFail, "abort", "strict", "warn", "requeue")

struct GatePolicy {
  OnFail on_fail = OnFail::abort;
  std::optional<int> fault_status;  // in place of 1 for a fault, and of 3 for what `strict` stops
};

enum class GateEvent : std::uint8_t {
  healthy,
  faulty,
  untested,   // by the verdict, or because the probe itself failed and there is none
  bad_usage,  // found only once the nodes were known, such as a device that none of them has
  cancelled,  // a signal came, or srun or one of the step's tasks has ended
};

//   waiting --verdict--> open or closed, by the policy
//   waiting or open --cancelled--> closed
// Nothing leaves `closed`.
class Gate {
 public:
  explicit Gate(GatePolicy policy) : policy_(policy) {}

  void take(GateEvent event) {
    if (state_ == State::waiting || (state_ == State::open && event == GateEvent::cancelled)) settle(status_for(event));
  }
  // The stop_status() of the coordinator's gate.
  void obey(int stop_status) {
    if (state_ == State::waiting) settle(stop_status);
  }

  bool is_open() const { return state_ == State::open; }
  // What the step ends with. It is 0 only if the gate is open.
  int stop_status() const { return stop_status_; }

 private:
  enum class State : std::uint8_t { waiting, open, closed };

  int status_for(GateEvent event) const {
    const auto stopped = [this](ExitStatus usual) { return policy_.fault_status.value_or(static_cast<int>(usual)); };
    switch (event) {
      case GateEvent::healthy:
        return 0;
      case GateEvent::faulty:
        return policy_.on_fail == OnFail::warn ? 0 : stopped(ExitStatus::fault);
      case GateEvent::untested:
        return policy_.on_fail == OnFail::strict ? stopped(ExitStatus::untested) : 0;
      case GateEvent::bad_usage:
        return static_cast<int>(ExitStatus::usage);
      case GateEvent::cancelled:
        break;
    }
    return static_cast<int>(ExitStatus::untested);
  }

  void settle(int stop_status) {
    stop_status_ = stop_status;
    state_ = stop_status == 0 ? State::open : State::closed;
  }

  GatePolicy policy_;
  State state_ = State::waiting;
  int stop_status_ = static_cast<int>(ExitStatus::untested);
};

}  // namespace rdma_probe::protocol
