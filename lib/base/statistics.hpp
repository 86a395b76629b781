#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace rdma_probe {
inline namespace base {

// The value that would have this index if they were sorted. Those that would precede it are moved before it.
template <class Values, class Less = std::less<>>
auto& at_rank(Values&& values, std::size_t rank, Less less = {}) {
  std::nth_element(values.begin(), values.begin() + rank, values.end(), less);
  return values[rank];
}

// Of two values around that share it is the lower, and of none it is 0. It reorders them.
template <class Values>
auto quantile(Values&& values, double share) {
  const auto rank = static_cast<std::size_t>(share * (static_cast<double>(values.size()) - 1));
  return values.empty() ? 0 : at_rank(values, rank);
}

struct Spread {
  double min = 0;
  double median = 0;
  double max = 0;
};

inline std::optional<Spread> spread_of(std::vector<double> figures) {
  if (figures.empty()) return std::nullopt;
  std::sort(figures.begin(), figures.end());
  return Spread{figures.front(), (figures[(figures.size() - 1) / 2] + figures[figures.size() / 2]) / 2, figures.back()};
}

// One figure of many parts, grouped by what makes them peers, to hold each part against its own group.
template <class Group>
class PeerFigures {
 public:
  void add(const Group& group, double figure) { groups_[group].figures.push_back(figure); }

  std::size_t count(const Group& group) const { return sorted(group).size(); }
  // As the function of that name gives it. These two are absent for a group without figures.
  std::optional<double> quantile(const Group& group, double share) const {
    const std::span<const double> figures = sorted(group);
    if (figures.empty()) return std::nullopt;
    return figures[static_cast<std::size_t>(share * static_cast<double>(figures.size() - 1))];
  }
  std::optional<double> median(const Group& group) const {
    const std::span<const double> figures = sorted(group);
    if (figures.empty()) return std::nullopt;
    return (figures[(figures.size() - 1) / 2] + figures[figures.size() / 2]) / 2;
  }

 private:
  struct Figures {
    std::vector<double> figures;
    std::size_t sorted_count = 0;
  };

  std::span<const double> sorted(const Group& group) const {
    auto& [figures, sorted_count] = groups_[group];
    if (sorted_count < figures.size()) std::sort(figures.begin(), figures.end());
    sorted_count = figures.size();
    return figures;
  }

  mutable std::map<Group, Figures> groups_;
};

}  // namespace base
}  // namespace rdma_probe
