#pragma once

// Header-only: the plugin includes it.

#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "protocol/handshake.hpp"

namespace rdma_probe::protocol {

// Nothing listens at the coordinator's port, or a firewall says so.
class DialRefused : public Error {
 public:
  using Error::Error;
};

// Connects to the coordinator of this Slurm step, and greets it. `variable(name)` reads the task's environment.
template <class Variable>
Descriptor dial_coordinator(Variable variable, Role role) {
  const auto host = variable("SLURM_SRUN_COMM_HOST");
  const auto port = parse_number<std::uint16_t>(variable(port_variable).value_or(""));
  const auto token = variable(token_variable);
  if (!host || !port || !token) throw Error("an agent is started by `srun --rdma-probe` or `rdma-probe run`");
  const SocketAddress address(*host, *port);
  Descriptor socket = make_tcp_socket(address.family());
  const Deadline deadline(10s);
  if (const int code = connect_socket(socket, address, deadline)) {
    const std::string message = fmt::format(
        "cannot reach the coordinator at {} port {} ({}); behind a firewall, set --port-range to open ports", *host,
        *port, errno_text(code));
    if (code == ECONNREFUSED) throw DialRefused("{}", message);
    throw Error("{}", message);
  }
  write_all(socket.get(), greeting_line(*token, role, variable("SLURMD_NODENAME").value_or("-")), deadline);
  return socket;
}

}  // namespace rdma_probe::protocol
