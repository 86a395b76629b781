#pragma once

#include <array>
#include <optional>
#include <vector>

namespace rdma_probe::plan {

// Eight results in a row of one adapter, as shares of what the median adapter reached.
using NoiseRow = std::array<float, 8>;

// Those of 1,175 real adapters, where the sample data is beside the checkout.
std::optional<std::vector<NoiseRow>> measured_noise_rows();
// Those, or else made-up ones of the same shape: a tight core, and a heavy tail of dips that last for several results.
const std::vector<NoiseRow>& noise_rows();
// Which of the two that is, for a test to say.
const char* noise_origin();

}  // namespace rdma_probe::plan
