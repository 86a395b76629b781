#pragma once

#include "bench/end.hpp"

namespace rdma_probe::bench {

// The rounds of a verification, in step at both ends. It runs apart from the timed loop, so checking costs no figure.
//   prepare(first)  the target, before a batch      transfer(first)  the initiator
//   collect(first)  the target, during the batch    inspect(first)   the target, once the initiator has finished
// `first` numbers the batch's first message. It starts at random, so that an earlier measurement's data cannot pass.
template <class Batch>
void verify_in_batches(const End& end, Batch& batch, bool initiates) {
  const Clock::time_point start = Clock::now();
  auto first = static_cast<std::uint64_t>(start.time_since_epoch().count());
  std::uint64_t messages = 0;
  for (bool last = false; !last; first += batch.size()) {
    batch.ordinal = messages;
    messages += batch.size();
    if (initiates) {
      first = end.rendezvous.receive<std::uint64_t>();
      batch.transfer(first);
      last = end.verified_enough(messages, Clock::now() - start);
      end.rendezvous.send(last);
    } else {
      batch.prepare(first);
      end.rendezvous.send(first);
      batch.collect(first);
      last = end.rendezvous.receive<bool>();
      batch.inspect(first);
    }
  }
  end.rendezvous.barrier();
  end.outcome.verified_bytes = end.outcome.verified_bytes.value_or(0) + messages * end.spec.size_bytes;
}

// In every direction that the test will send payload.
template <class Batch>
void verify_each_way(const End& end, Batch& batch) {
  verify_in_batches(end, batch, end.is_client());
  const bool answers = is_latency(end.spec.test) && end.settings.server_is_busy(end.spec.test);
  if (answers || end.both_ways()) verify_in_batches(end, batch, !end.is_client());
}

}  // namespace rdma_probe::bench
