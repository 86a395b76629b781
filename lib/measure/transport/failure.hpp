#pragma once

#include "base/error.hpp"
#include "model/outcome.hpp"

namespace rdma_probe::transport {

// Ends one measurement. Any other exception counts as a failure to set up.
class MeasurementError : public Error {
 public:
  template <class... Args>
  MeasurementError(FailureKind kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), kind_(kind) {}

  FailureKind kind() const { return kind_; }

 private:
  FailureKind kind_;
};

// Another of the peer's NICs has answered for the address of the one that was called.
class WrongNicAnswered : public MeasurementError {
 public:
  using MeasurementError::MeasurementError;
};

}  // namespace rdma_probe::transport
