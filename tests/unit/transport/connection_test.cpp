#include "transport/connection.hpp"

#include <cerrno>
#include <cmath>

#include "support/catch.hpp"
#include "transport/completion_error.hpp"

namespace rdma_probe::transport {
namespace {

TEST_CASE("the NIC resends for as long as the timeout, and less than twice as long") {
  for (const double patience_s : {0.05, 0.2, 1.0, 2.07, 30.0, 600.0}) {
    const double resends_s = 8 * 4.096e-6 * std::exp2(ack_timeout_exponent(from_seconds(patience_s)));
    CHECK(resends_s >= patience_s);
    CHECK(resends_s < 2 * patience_s);
  }
}

TEST_CASE("the acknowledgement time-out fits its field, where 0 would mean for ever") {
  CHECK(ack_timeout_exponent(Duration::zero()) == 8);
  CHECK(ack_timeout_exponent(from_seconds(1e7)) == 31);
}

TEST_CASE("a host's own refusal to connect does not blame the path") {
  for (const int code : {EINVAL, ENOMEM, EPERM, ENODEV, EOPNOTSUPP, EIO}) CHECK_FALSE(means_no_path(code));
  for (const int code : {ETIMEDOUT, EHOSTUNREACH, ENETUNREACH}) CHECK(means_no_path(code));
}

}  // namespace
}  // namespace rdma_probe::transport
