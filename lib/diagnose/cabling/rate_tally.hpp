#pragma once

#include <map>
#include <optional>

#include "cabling/link_rate.hpp"
#include "cabling/votes.hpp"

namespace rdma_probe::cabling {

// The rates of links that should be alike.
class RateTally {
 public:
  void add(LinkRate rate) {
    ++links_[rate];
    ++total_;
  }

  int total() const { return total_; }
  int at(LinkRate rate) const { return votes_for(links_, rate); }

  // The commonest of the rates above `rate`.
  std::optional<LinkRate> faster_than(LinkRate rate) const {
    std::optional<LinkRate> best;
    for (const auto& [other, count] : links_) {
      if (other.mbps() > rate.mbps() && (!best || count > at(*best))) best = other;
    }
    return best;
  }

  // The same, if links at `rate` are the exception beside it.
  std::optional<LinkRate> outnumbering(LinkRate rate) const {
    const auto faster = faster_than(rate);
    return faster && outnumber(at(*faster), at(rate)) ? faster : std::nullopt;
  }

 private:
  std::map<LinkRate, int> links_;
  int total_ = 0;
};

}  // namespace rdma_probe::cabling
