#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>

#include "base/codec.hpp"
#include "base/deadline.hpp"

namespace rdma_probe::transport {

// How the two ends of a measurement talk apart from the link under test. One thread measures, another delivers.
class Rendezvous {
 public:
  // No wait lasts beyond `deadline`, the latest moment at which the measurement may still be running.
  Rendezvous(std::function<void(std::string_view)> send_to_peer, Deadline deadline)
      : send_to_peer_(std::move(send_to_peer)), deadline_(deadline) {}

  template <class T>
  void send(const T& value) {
    send_to_peer_(encode(value));
  }
  template <class T>
  T receive() {
    return decode<T>(next_message());
  }
  template <class T>
  T exchange(const T& own) {
    send(own);
    return receive<T>();
  }
  void barrier() { exchange(true); }
  void wait_until_peer_ends();
  // These two throw if the other end stops first.
  void sleep_until(Clock::time_point when);
  void wait_for_release();
  Deadline deadline() const { return deadline_; }

  // These two are cheap enough for a timed loop. They need no ordering, since messages are taken under the mutex.
  bool has_message() const { return waiting_.load(std::memory_order_relaxed) > 0; }
  bool peer_ended() const { return peer_ended_.load(std::memory_order_relaxed); }
  // Only once its last message has been taken.
  void throw_if_peer_ended() const;

  void deliver(std::string message);
  void end_peer();
  void release();

 private:
  std::string next_message();

  std::function<void(std::string_view)> send_to_peer_;
  Deadline deadline_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> inbox_;
  std::atomic<std::size_t> waiting_ = 0;
  std::atomic<bool> peer_ended_ = false;
  bool released_ = false;
};

}  // namespace rdma_probe::transport
