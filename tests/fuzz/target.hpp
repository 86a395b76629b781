#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.hpp"

// Each target defines this. It may refuse its input with an Error, and must do nothing worse.
void fuzz(std::string_view input);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    fuzz({reinterpret_cast<const char*>(bytes), size});
  } catch (const rdma_probe::Error&) {
    return 0;
  }
  return 0;
}
