#include "bench/pattern.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "transport/failure.hpp"

namespace rdma_probe::bench {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::uint64_t pattern_word(std::uint64_t message, std::size_t offset) {
  if (offset == 0) return htole64(message);
  const std::uint64_t mixed = (message * 0x9E3779B97F4A7C15ULL + offset) * 0xD6E8FEB86659FD93ULL;
  return htole64(mixed ^ (mixed >> 29));
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t message) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += word_bytes) {
    const std::uint64_t word = pattern_word(message, offset);
    std::memcpy(&bytes[offset], &word, std::min(word_bytes, bytes.size() - offset));
  }
}

void check_pattern(std::span<const std::byte> bytes, std::uint64_t message, std::uint64_t ordinal) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += word_bytes) {
    const std::uint64_t word = pattern_word(message, offset);
    const auto* expected = reinterpret_cast<const std::byte*>(&word);
    const auto found = bytes.subspan(offset, std::min(word_bytes, bytes.size() - offset));
    const auto [bad, good] = std::mismatch(found.begin(), found.end(), expected);
    if (bad == found.end()) continue;
    throw transport::MeasurementError(
        FailureKind::corrupt,
        "message {} arrived changed: the first bad byte is at offset {} ({:#04x} for {:#04x}); check "
        "the NIC's firmware, the memory and the PCIe path (to a GPU: ACS and the IOMMU)",
        ordinal, offset + (bad - found.begin()), std::to_integer<unsigned>(*bad), std::to_integer<unsigned>(*good));
  }
}

std::uint32_t verify_slots(std::uint64_t size_bytes) {
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>((512 << 10) / size_bytes, 1, 32));
}

}  // namespace rdma_probe::bench
