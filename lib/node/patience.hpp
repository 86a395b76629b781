#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/deadline.hpp"

namespace rdma_probe::node {

// Runs jobs on a few threads, and stops waiting once none has finished for `limit`. A read of sysfs can block for
// ever when a card's firmware hangs, and nothing interrupts it, so such a thread is left behind: jobs must own all
// that they use. The result of a job that did not finish, or threw, is absent.
template <class Result>
std::vector<std::optional<Result>> run_with_patience(std::vector<std::function<Result()>> jobs, Duration limit) {
  constexpr std::size_t most_threads = 4;
  struct Shared {
    std::vector<std::function<Result()>> jobs;
    std::vector<std::optional<Result>> results;
    std::size_t started = 0;
    std::size_t finished = 0;
    std::mutex mutex;
    std::condition_variable all_finished;
  };
  const std::size_t count = jobs.size();
  const auto shared = std::make_shared<Shared>();
  shared->jobs = std::move(jobs);
  shared->results.resize(count);
  const auto work = [shared, count] {
    std::unique_lock lock(shared->mutex);
    while (shared->started < count) {
      const std::size_t index = shared->started++;
      lock.unlock();
      std::optional<Result> result;
      try {
        result = shared->jobs[index]();
      } catch (const std::exception&) {
        result.reset();
      }
      lock.lock();
      shared->results[index] = std::move(result);
      if (++shared->finished == count) shared->all_finished.notify_one();
    }
  };

  std::vector<std::thread> threads;
  threads.reserve(most_threads);
  const auto add_threads = [&](std::size_t wanted) {
    try {
      for (std::size_t i = 0; i < std::min(wanted, most_threads); ++i) threads.emplace_back(work);
    } catch (const std::system_error&) {
      if (threads.empty()) work();  // at the limit on processes, an answer without a deadline beats none
    }
  };
  add_threads(count);

  std::unique_lock lock(shared->mutex);
  bool added_more = false;
  for (std::size_t seen = 0; !shared->all_finished.wait_for(lock, limit, [&] { return shared->finished == count; });) {
    if (std::exchange(seen, shared->finished) != shared->finished) continue;
    if (shared->started == count || std::exchange(added_more, true)) break;
    lock.unlock();
    add_threads(most_threads);  // every thread is stuck, as on one card with many ports
    lock.lock();
  }
  const bool complete = shared->finished == count;
  shared->started = count;
  std::vector<std::optional<Result>> results(count);
  results.swap(shared->results);
  lock.unlock();
  for (std::thread& thread : threads) complete ? thread.join() : thread.detach();
  return results;
}

}  // namespace rdma_probe::node
