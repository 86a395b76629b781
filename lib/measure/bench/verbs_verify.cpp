#include <cstring>
#include <thread>

#include "bench/pattern.hpp"
#include "bench/tests.hpp"
#include "bench/verification.hpp"
#include "transport/failure.hpp"

namespace rdma_probe::bench {
namespace {

// Eight equal bytes read the same in either byte order, which devices disagree on for atomics.
std::uint64_t atomic_word(std::uint64_t first, std::uint32_t step) {
  return (first % 200 + 1 + step) * 0x0101010101010101ULL;
}

class VerbsBatch {
 public:
  VerbsBatch(const End& end, transport::VerbsLink& link, Waiter& waiter)
      : link_(link),
        waiter_(waiter),
        region_(end.region),
        verb_(verb_of(end.spec.test)),
        bytes_(end.spec.size_bytes),
        // Both ends must arrive at the same number, and each lane has at least 16 receives.
        size_(std::min(verify_slots(end.spec.size_bytes), 16 * end.spec.lanes)) {}

  std::uint32_t size() const { return size_; }
  std::uint64_t ordinal = 0;

  void prepare(std::uint64_t first) {
    receives_before_ = link_.received();
    if (verb_ == Verb::read) store_patterns(first);
    if (verb_ == Verb::atomic) store_word(atomic_word(first, 0));
    for (std::uint32_t slot = 0; verb_ == Verb::send && slot < size_; ++slot)
      link_.receive_into(lane(slot), target(slot));
  }

  void transfer(std::uint64_t first) {
    if (verb_ == Verb::atomic) return transfer_atomics(first);
    if (verb_ != Verb::read) store_patterns(first);
    for (std::uint32_t slot = 0; slot < size_; ++slot) {
      transport::Request request = link_.test_request();
      request.local_offset += slot * bytes_.size();
      request.remote_address += slot * bytes_.size();
      post(lane(slot), request);
    }
    if (verb_ == Verb::write && link_.delivers_in_order()) flush_writes();
    settle();
    if (verb_ == Verb::read) check_patterns(first);
  }

  void collect(std::uint64_t /*first*/) {
    while (verb_ == Verb::send && link_.received() < receives_before_ + size_) waiter_.step();
  }

  void inspect(std::uint64_t first) {
    if (verb_ == Verb::write || verb_ == Verb::send) check_patterns(first);
    if (verb_ == Verb::atomic) check_word(transport::Region::source_offset, atomic_word(first, size_), size_ - 1);
  }

 private:
  transport::Lane& lane(std::uint32_t slot) { return link_.lanes()[(ordinal + slot) % link_.lanes().size()]; }
  std::size_t target(std::uint32_t slot) const { return region_.target_offset() + slot * bytes_.size(); }

  void post(transport::Lane& lane, const transport::Request& request) {
    while (lane.outstanding == link_.send_depth()) waiter_.step();
    transport::RequestChain chain(link_.connection(), request, 1);
    link_.post(lane, chain, 1, true);
  }

  void settle() {
    for (const transport::Lane& lane : link_.lanes()) {
      while (lane.outstanding > 0) waiter_.step();
    }
  }

  // A write's completion does not say that the data is in the peer's memory; that of a read behind it does.
  void flush_writes() {
    for (transport::Lane& lane : link_.lanes()) {
      post(lane, {IBV_WR_RDMA_READ, region_.signal_offset(), link_.connection().peer.target_address, 1});
    }
  }

  void store_patterns(std::uint64_t first) {
    for (std::uint32_t slot = 0; slot < size_; ++slot) {
      fill_pattern(bytes_, first + slot);
      region_.memory().store(transport::Region::source_offset + slot * bytes_.size(), bytes_);
    }
  }

  // A completion goes to host memory, and can overtake data that is on another way to a GPU.
  void check_patterns(std::uint64_t first) {
    try {
      compare_patterns(first);
    } catch (const transport::MeasurementError&) {
      if (region_.memory().host_bytes() != nullptr) throw;
      std::this_thread::sleep_for(1ms);
      compare_patterns(first);
    }
  }

  void compare_patterns(std::uint64_t first) {
    std::vector<bool> seen(size_);
    for (std::uint32_t slot = 0; slot < size_; ++slot) {
      region_.memory().load(target(slot), bytes_);
      // Sends that overtake each other land in each other's slots, so there a message goes by its own number.
      const auto claimed = static_cast<std::uint8_t>(std::to_integer<std::uint8_t>(bytes_[0]) - first);
      std::uint32_t message = slot;
      if (verb_ == Verb::send && !link_.delivers_in_order()) {
        message =
            claimed < size_ && !seen[claimed] ? claimed : std::find(seen.begin(), seen.end(), false) - seen.begin();
      }
      seen[message] = true;
      check_pattern(bytes_, first + message, ordinal + message);
    }
  }

  void transfer_atomics(std::uint64_t first) {
    for (std::uint32_t step = 0; step < size_; ++step) {
      transport::Request request = link_.test_request();
      const bool adds = request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
      request.compare_or_add = adds ? atomic_word(0, 0) : atomic_word(first, step);
      request.swap = atomic_word(first, step + 1);
      post(lane(step), request);
      settle();
      check_word(request.local_offset, atomic_word(first, step), step);
    }
  }

  void store_word(std::uint64_t word) {
    region_.memory().store(transport::Region::source_offset, std::as_bytes(std::span(&word, 1)));
  }

  // A pattern of eight bytes is just its number.
  void check_word(std::size_t offset, std::uint64_t expected, std::uint32_t step) {
    region_.memory().load(offset, bytes_);
    check_pattern(bytes_, expected, ordinal + step);
  }

  transport::VerbsLink& link_;
  Waiter& waiter_;
  const transport::Region& region_;
  Verb verb_;
  std::vector<std::byte> bytes_;
  std::uint32_t size_;
  std::uint64_t receives_before_ = 0;
};

}  // namespace

void verify_verbs(const End& end, transport::VerbsLink& link, Waiter& waiter) {
  VerbsBatch batch(end, link, waiter);
  verify_each_way(end, batch);
  link.forget_traffic();
}

}  // namespace rdma_probe::bench
