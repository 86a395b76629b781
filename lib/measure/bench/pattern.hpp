#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace rdma_probe::bench {

// Bytes that depend on the message's number and on their offset. The first eight are the number, lowest byte first,
// so that a message can be recognised wherever it lands.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t message);
// Throws a `corrupt` failure that names the first bad offset. `ordinal` is the message's place in the run, for the
// text.
void check_pattern(std::span<const std::byte> bytes, std::uint64_t message, std::uint64_t ordinal);

// How many messages of this size a verification keeps in flight, each in a place of its own.
std::uint32_t verify_slots(std::uint64_t size_bytes);

}  // namespace rdma_probe::bench
