#include "explain/key_search.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::size_t stride = 4;
// Few false alarms, from a filter that fits the first-level cache.
constexpr int hash_bits = 17;

std::uint32_t four_bytes(const char* at) {
  std::uint32_t bytes = 0;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

std::uint32_t hash_of(std::uint32_t bytes) { return bytes * 0x9E3779B1U >> (32 - hash_bits); }

}  // namespace

KeySearch::KeySearch(std::vector<std::string_view> keys)
    : keys_(std::move(keys)), filter_((1U << hash_bits) / 64), buckets_(filter_.size()) {
  for (std::size_t key = 0; key < keys_.size(); ++key) {
    if (keys_[key].size() < shortest_key) throw Error("'{}' is too short to search for", keys_[key]);
    for (std::uint16_t offset = 0; offset < stride; ++offset) {
      const std::uint32_t bytes = four_bytes(keys_[key].data() + offset);
      const std::uint32_t hash = hash_of(bytes);
      filter_[hash / 64] |= std::uint64_t{1} << hash % 64;
      buckets_[hash / 64].push_back({bytes, offset, static_cast<std::uint16_t>(key)});
    }
  }
}

std::vector<KeySearch::Hit> KeySearch::find_all(std::string_view text) const {
  std::vector<Hit> hits;
  const std::uint64_t* filter = filter_.data();
  for (std::size_t at = 0; at + stride <= text.size(); at += stride) {
    const std::uint32_t bytes = four_bytes(text.data() + at);
    const std::uint32_t hash = hash_of(bytes);
    if ((filter[hash / 64] >> hash % 64 & 1) == 0) [[likely]]
      continue;
    for (const Sample& sample : buckets_[hash / 64]) {
      if (sample.bytes == bytes && sample.offset <= at &&
          text.substr(at - sample.offset).starts_with(keys_[sample.key]))
        hits.push_back({at - sample.offset, sample.key});
    }
  }
  std::sort(hits.begin(), hits.end());
  return hits;
}

}  // namespace rdma_probe::explain
