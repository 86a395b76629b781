#pragma once

// The plugin compiles this file too, so it uses only `base` and the option table.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace rdma_probe::options {

// The command that the user typed.
enum class Spelling : std::uint8_t { run, srun };

// Rewrites the options that `text` names as the user must type them: --dev becomes --rdma-dev under srun, and
// --min-gbps=350 becomes --rdma-args=--min-gbps=350.
//
// Other parts write an option as `rdma-probe run` takes it, with '=' before any value. Also understood are srun's
// spelling, a bare name with a hyphen, any name after "set", "with dev", and a name that starts the text before a
// colon. A command or a value between `backticks` or 'quotes' is left as it is.
std::string spell_options(std::string_view text, Spelling spelling);

// Calls `work`, and respells the message of any Error that it throws.
template <class Work>
auto with_spelling(Spelling spelling, Work work) {
  try {
    return work();
  } catch (const UsageError& error) {
    throw UsageError("{}", spell_options(error.what(), spelling));
  } catch (const Error& error) {
    throw Error("{}", spell_options(error.what(), spelling));
  }
}

}  // namespace rdma_probe::options
