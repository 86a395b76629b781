#pragma once

#include <algorithm>
#include <map>

// How a fabric's pattern is told from its faults: faults are few.

namespace rdma_probe::cabling {

// About three to one: 2 against 1, 5 against 2, 8 against 3. A larger minority is a second design.
constexpr bool outnumber(int many, int few) { return many + 1 >= 3 * std::max(few, 1); }

// The key with the most votes, and the greatest of those. `votes` is not empty.
template <class Key>
const Key& commonest(const std::map<Key, int>& votes) {
  return std::max_element(votes.rbegin(), votes.rend(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

template <class Key>
int votes_for(const std::map<Key, int>& votes, const Key& key) {
  const auto found = votes.find(key);
  return found == votes.end() ? 0 : found->second;
}

}  // namespace rdma_probe::cabling
