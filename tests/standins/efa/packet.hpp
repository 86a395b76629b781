#pragma once

// The wire: datagrams between Unix sockets in the fabric's folder. A requester waits for each packet's answer.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "objects.hpp"

namespace efa_standin {

constexpr std::uint32_t max_payload_bytes = 64 << 10;

struct Header {
  ibv_gid from, to;
  std::uint32_t pair, qkey;
  ibv_wr_opcode opcode;
  ibv_sge remote;  // this packet's part of the message
  std::uint32_t message_bytes, immediate;
  bool ends_message;
  Status answer;
};

struct Packet : Header {
  char payload[max_payload_bytes];
};

inline bool same_gid(const ibv_gid& left, const ibv_gid& right) { return std::memcmp(&left, &right, sizeof left) == 0; }

// machine.py puts the node's number into the last byte but one of each GID.
inline sockaddr_un socket_address(const ibv_gid& gid, const char* role) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string path = fabric_folder() + "/" + role + std::to_string(gid.raw[14]);
  if (path.size() >= sizeof address.sun_path) std::abort();
  path.copy(address.sun_path, path.size());
  return address;
}

inline int bound_socket(const ibv_gid& gid, const char* role) {
  const sockaddr_un address = socket_address(gid, role);
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  unlink(address.sun_path);
  if (bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return fd;
  std::perror(address.sun_path);
  std::abort();
}

inline bool send_packet(int fd, const Packet& packet, std::uint32_t payload_bytes, const sockaddr_un& to) {
  const std::size_t bytes = packet.payload - reinterpret_cast<const char*>(&packet) + payload_bytes;
  return sendto(fd, &packet, bytes, MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&to), sizeof to) >= 0;
}

}  // namespace efa_standin
