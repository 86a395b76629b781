#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace rdma_probe::explain {

// Finds many fixed strings at once, without looking at most of the text. Wherever a key lies, one of its first four
// runs of four bytes starts at a multiple of four, so only those places are tried.
class KeySearch {
 public:
  static constexpr std::size_t shortest_key = 7;

  struct Hit {
    std::size_t at;
    std::size_t key;
    auto operator<=>(const Hit&) const = default;
  };

  explicit KeySearch(std::vector<std::string_view> keys);

  // In the order of the text.
  std::vector<Hit> find_all(std::string_view text) const;

 private:
  struct Sample {
    std::uint32_t bytes;
    std::uint16_t offset;
    std::uint16_t key;
  };

  std::vector<std::string_view> keys_;
  std::vector<std::uint64_t> filter_;  // a bit for each hash; the samples of one word's bits are in one bucket
  std::vector<std::vector<Sample>> buckets_;
};

}  // namespace rdma_probe::explain
