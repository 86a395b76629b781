#include "transport/rendezvous.hpp"

#include "transport/failure.hpp"

namespace rdma_probe::transport {

void Rendezvous::wait_until_peer_ends() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline_.when(), [this] { return peer_ended(); })) {
    throw MeasurementError(FailureKind::agent_lost, "the other end never finished");
  }
}

void Rendezvous::sleep_until(Clock::time_point when) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, std::min(when, deadline_.when()), [this] { return peer_ended(); });
  throw_if_peer_ended();
}

void Rendezvous::wait_for_release() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline_.when(), [this] { return released_ || peer_ended(); });
  if (!released_) throw MeasurementError(FailureKind::interrupted, "its turn never came");
}

void Rendezvous::release() {
  const std::lock_guard lock(mutex_);
  released_ = true;
  changed_.notify_one();
}

// The loads must keep this order: whoever sees the end must also see a message that was delivered before it.
void Rendezvous::throw_if_peer_ended() const {
  if (peer_ended_ && waiting_ == 0) throw MeasurementError(FailureKind::interrupted, "the other end stopped first");
}

void Rendezvous::deliver(std::string message) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(message));
  waiting_ = inbox_.size();
  changed_.notify_one();
}

void Rendezvous::end_peer() {
  const std::lock_guard lock(mutex_);
  peer_ended_ = true;
  changed_.notify_one();
}

std::string Rendezvous::next_message() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline_.when(), [this] { return has_message() || peer_ended(); });
  if (inbox_.empty()) {
    throw_if_peer_ended();
    throw MeasurementError(FailureKind::agent_lost, "the other end never answered");
  }
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  waiting_ = inbox_.size();
  return message;
}

}  // namespace rdma_probe::transport
