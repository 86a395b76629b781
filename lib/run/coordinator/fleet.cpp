#include "coordinator/fleet.hpp"

#include <algorithm>

#include "base/hostlist.hpp"
#include "base/text.hpp"

namespace rdma_probe::coordinator {
namespace {

std::optional<Absence> absence_from(const protocol::Greeting& greeting) {
  if (greeting.role == protocol::Role::no_plugin || greeting.role == protocol::Role::held) {
    return Absence{"no-plugin", "it has not loaded the plugin; install it there and list it in plugstack.conf"};
  }
  if (greeting.version != protocol::wire_version) {
    return Absence{"version-mismatch", fmt::format("it runs rdma-probe {} and this host {}; install one version on all",
                                                   printable(greeting.version), protocol::wire_version)};
  }
  if (greeting.role == protocol::Role::contained) {
    return Absence{"agent-failed",
                   "the task is already in a container; list rdma-probe before pyxis in plugstack.conf"};
  }
  if (greeting.role == protocol::Role::unstarted) {
    return Absence{"agent-failed", "the plugin could not start its agent; the task's own error line says why"};
  }
  if (greeting.role == protocol::Role::verdict)
    return Absence{"agent-lost", "its agent died or froze; see the node's logs"};
  return std::nullopt;
}

std::string verdict_payload(protocol::Role role, int status) {
  return role == protocol::Role::held ? fmt::format("verdict {}\n", status) : encode(status);
}

}  // namespace

Fleet::Fleet(std::string token, const protocol::AgentSettings& settings)
    : socket_server_(std::move(token),
                     {[this](auto connection, auto& greeting, auto& named) { greeted(connection, greeting, named); },
                      [this](auto connection, auto& frame) { received(connection, frame); },
                      [this](auto connection, auto why) { closed(connection, why); }}),
      encoded_settings_(encode(settings)),
      silence_limit_(from_seconds(10 * std::max(settings.bench.timeout_s, 1.0))) {}

Fleet::Member& Fleet::member_named(const std::string& name) {
  return members_.try_emplace(name, Member{.name = name}).first->second;
}

const Descriptor& Fleet::listen(const std::optional<PortRange>& ports) {
  const bool has_ipv6 = static_cast<bool>(Descriptor(socket(AF_INET6, SOCK_STREAM, 0)));
  return socket_server_.listen(listen_on(SocketAddress(has_ipv6 ? "::" : "0.0.0.0", 0), ports));
}

void Fleet::expect(const std::vector<std::string>& nodes) {
  for (const std::string& name : nodes) member_named(name);
  names_known_ = true;
}

void Fleet::give_up_on(const std::string& node, Absence absence) {
  set_absence(member_named(node), std::move(absence));
}

bool Fleet::has_greeted(const std::string& node) const {
  const auto found = members_.find(node);
  return found != members_.end() && found->second.greeted;
}

void Fleet::set_absence(Member& member, Absence absence) {
  if (member.absence) return;
  if (!member.inventory) ++accounted_for_;
  member.absence = std::move(absence);
  if (member.number && on_loss) on_loss();
}

void Fleet::disconnect(SocketServer::ConnectionId connection) {
  const auto caller = callers_.extract(connection);
  if (!caller) return;
  socket_server_.hang_up(connection);
  if (caller.mapped().role != protocol::Role::agent) return;
  caller.mapped().member->connection = -1;
  suspended_since_.erase(caller.mapped().member);
  --agent_count_;
}

// Any caller but a further task speaks for its node, in place of an agent that it may have had.
void Fleet::enrol_caller(Member& member, const protocol::Greeting& greeting) {
  if (!std::exchange(member.greeted, true)) ++greeted_count_;
  if (const auto awaited = awaited_.extract(&member)) lose_member(member, awaited.mapped().why);
  disconnect(member.connection);
  if (auto absence = absence_from(greeting)) set_absence(member, std::move(*absence));
}

void Fleet::greeted(SocketServer::ConnectionId connection, const protocol::Greeting& greeting,
                    const std::string& named) {
  Member& member = member_named(named.empty() ? greeting.node : named);
  const protocol::Role role = greeting.role;
  // Each of a node's tasks reports a missing plugin, and a second agent must not displace the first.
  if (member.connection >= 0 && role != protocol::Role::verdict && role != protocol::Role::task)
    return socket_server_.hang_up(connection);
  if (role != protocol::Role::task) enrol_caller(member, greeting);
  if (greeting.version != protocol::wire_version || role == protocol::Role::no_plugin)
    return socket_server_.hang_up(connection);
  callers_[connection] = {&member, role};
  if (role == protocol::Role::agent) {
    member.connection = connection;
    ++agent_count_;
    note_sign_of_life(member, protocol::FrameType::heartbeat);
  }
  if (verdict_) {
    socket_server_.send(connection, protocol::FrameType::verdict, 0, verdict_payload(role, *verdict_));
  } else if (role == protocol::Role::agent && !member.absence && !nodes_numbered_) {
    socket_server_.send(connection, protocol::FrameType::settings, 0, encoded_settings_);
  }
}

void Fleet::take_hello(Member& member, std::string_view payload) {
  auto hello = decode<protocol::Hello>(payload);
  if (member.inventory || member.absence || nodes_numbered_) return;
  if (!names_known_ && !hello.step_nodes.empty()) {
    try {
      expect(expand_hostlist(hello.step_nodes));
    } catch (const UsageError&) {
      throw DecodeError();
    }
  }
  ++accounted_for_;
  hello.inventory.name = member.name;
  hello.inventory.cores = std::max(hello.inventory.cores, 1U);
  member.absence = hello.inventory.absence;
  member.inventory = std::move(hello.inventory);
}

void Fleet::take_host_settings(Member& member, std::string_view payload) {
  constexpr std::size_t most_settings = 1024;
  const auto read = decode<std::vector<HostSetting>>(payload);
  if (!member.inventory || (member.number && settings_go_to == nullptr)) return;
  auto& settings = (member.number ? settings_go_to->at(*member.number) : *member.inventory).settings;
  std::vector<HostSetting>& known = settings ? *settings : settings.emplace();
  if (known.size() + read.size() > most_settings) throw DecodeError();
  known.insert(known.end(), read.begin(), read.end());
}

void Fleet::take_goodbye(SocketServer::ConnectionId connection, bool heard_verdict) {
  const Caller caller = callers_.at(connection);
  disconnect(connection);
  if (heard_verdict && caller.role != protocol::Role::task && !std::exchange(caller.member->heard_verdict, true))
    ++heard_count_;
}

void Fleet::received(SocketServer::ConnectionId connection, const protocol::Frame& frame) {
  if (frame.type == protocol::FrameType::goodbye) return take_goodbye(connection, decode<bool>(frame.payload));
  Member& member = *callers_.at(connection).member;
  if (member.connection != connection) return;
  note_sign_of_life(member, frame.type);
  const bool is_for_run = frame.type == protocol::FrameType::relay || frame.type == protocol::FrameType::result ||
                          frame.type == protocol::FrameType::samples || frame.type == protocol::FrameType::port_news;
  if (frame.type == protocol::FrameType::hello) {
    take_hello(member, frame.payload);
  } else if (frame.type == protocol::FrameType::host_settings) {
    take_host_settings(member, frame.payload);
  } else if (is_for_run && member.number && member.working() && on_frame) {
    on_frame(*member.number, frame);
  } else if (frame.type == protocol::FrameType::nccl && member.number && member.working() && on_nccl_frame) {
    on_nccl_frame(*member.number, frame);
  } else if (frame.type == protocol::FrameType::watch && member.number && member.working() && on_watch_frame) {
    on_watch_frame(*member.number, frame);
  }
}

std::vector<Inventory> Fleet::number_nodes(const std::vector<std::string>& first, const Absence& never_arrived) {
  const auto enrol = [this](Member& member) {
    if (member.number) return;
    member.number = static_cast<std::uint32_t>(by_number_.size());
    by_number_.push_back(&member);
  };
  if (!names_known_ && (expected_count_ == 0 || expected_count_ == first.size())) expect(first);
  std::vector<std::string> names;
  for (const auto& named : members_) names.push_back(named.first);
  std::sort(names.begin(), names.end(), natural_less);
  for (const std::string& name : first) {
    if (const auto found = members_.find(name); found != members_.end()) enrol(found->second);
  }
  for (const std::string& name : names) enrol(members_.at(name));
  nodes_numbered_ = true;
  std::vector<Inventory> nodes;
  for (Member* member : by_number_) {
    if (!member->inventory) set_absence(*member, never_arrived);
    nodes.push_back(member->inventory ? std::exchange(*member->inventory, {}) : Inventory{.name = member->name});
    nodes.back().absence = member->absence;
  }
  return nodes;
}

void Fleet::send(std::uint32_t node, protocol::FrameType type, std::uint32_t task, std::string_view payload) {
  if (by_number_[node]->working()) socket_server_.send(by_number_[node]->connection, type, task, payload);
}

void Fleet::announce(int status) {
  verdict_ = status;
  for (const auto& caller : callers_)
    socket_server_.send(caller.first, protocol::FrameType::verdict, 0, verdict_payload(caller.second.role, status));
  socket_server_.flush();
}

}  // namespace rdma_probe::coordinator
