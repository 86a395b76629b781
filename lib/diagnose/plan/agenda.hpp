#pragma once

#include <span>

#include "judge/flows.hpp"
#include "plan/stream.hpp"

namespace rdma_probe::plan {

// Hands measurements to the stream, and knows which NICs still await a result. What is added during one look counts
// from the next, so that one question does not put off another.
class Agenda {
 public:
  Agenda(const fabric::Fabric& fabric, const judge::Flows& flows, Stream& stream);

  // A retest has its leaves' uplinks to itself. Cables higher up, or unknown, are sure to be free only if it has its
  // whole rail.
  Planned plan(Measurement made, bool alone_on_rail = false) const;
  // False if an end has been lost, or has had all the retests that a run allows.
  bool add(Planned planned);
  bool add(Measurement made) { return add(plan(std::move(made))); }
  // Begins a look.
  void take(std::span<const Trial> results);

  bool awaits(PortId port, Engine engine) const { return counts_[port][static_cast<std::size_t>(engine)] > 0; }
  bool awaits_a_load(PortId port) const {
    return awaits(port, Engine::bandwidth) || awaits(port, Engine::sweep) || awaits(port, Engine::latency);
  }
  bool awaits_on(const fabric::Rail& rail, Engine engine) const;
  bool has_added(PortId port, Engine engine) const { return added_[port][static_cast<std::size_t>(engine)] > 0; }
  // Nothing is under way, and nothing has been added.
  bool is_idle() const { return open_count_ == 0; }

 private:
  using Counts = std::vector<std::array<std::uint32_t, 4>>;  // per port and engine

  const fabric::Fabric& fabric_;
  const judge::Flows& flows_;
  Stream& stream_;
  Counts counts_;
  Counts added_;
  std::vector<std::uint32_t> retests_;  // per port
  std::size_t open_count_ = 0;
};

}  // namespace rdma_probe::plan
