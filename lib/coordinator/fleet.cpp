#include "coordinator/fleet.hpp"

#include <algorithm>

#include "base/hostlist.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace rdma_probe::coordinator {
namespace {

std::optional<Absence> absence_from(const protocol::Greeting& greeting) {
  if (greeting.role == protocol::Role::no_plugin) {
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

}  // namespace

Fleet::Fleet(std::string token, const protocol::AgentSettings& settings)
    : switchboard_(std::move(token),
                   {[this](auto line, auto& greeting, auto& named) { greeted(line, greeting, named); },
                    [this](auto line, auto& frame) { received(line, frame); },
                    [this](auto line, auto why) { lose_member(*member_on_line_.at(line), why); }}),
      encoded_settings_(encode(settings)),
      silence_limit_(from_seconds(10 * std::max(settings.bench.timeout_s, 1.0))) {}

Fleet::Member& Fleet::member_named(const std::string& name) {
  return members_.try_emplace(name, Member{.name = name}).first->second;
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

void Fleet::disconnect(Member& member) {
  switchboard_.hang_up(member.line);
  member_on_line_.erase(std::exchange(member.line, -1));
}

void Fleet::lose_member(Member& member, std::string_view why) {
  disconnect(member);
  if (!verdict_) set_absence(member, {"agent-lost", fmt::format("its agent {}; see the node's logs", why)});
}

void Fleet::lose(std::uint32_t node, std::string_view why) { lose_member(*roll_[node], why); }

void Fleet::greeted(Switchboard::Line line, const protocol::Greeting& greeting, const std::string& named) {
  Member& member = member_named(named.empty() ? greeting.node : named);
  // Each of a node's tasks reports a missing plugin, and a second agent must not displace the first.
  if (member.line >= 0 && greeting.role != protocol::Role::verdict) return switchboard_.hang_up(line);
  disconnect(member);
  member.greeted = anyone_greeted_ = true;
  if (auto absence = absence_from(greeting)) set_absence(member, std::move(*absence));
  if (greeting.version != protocol::wire_version ||
      (greeting.role != protocol::Role::agent && greeting.role != protocol::Role::verdict)) {
    return switchboard_.hang_up(line);
  }
  member.line = line;
  member_on_line_[line] = &member;
  if (verdict_) {
    tell_verdict(member);
  } else if (!member.absence && !roll_closed_) {
    switchboard_.send(line, protocol::FrameType::settings, 0, encoded_settings_);
  }
}

void Fleet::take_hello(Member& member, std::string_view payload) {
  auto hello = decode<protocol::Hello>(payload);
  if (member.inventory || member.absence || roll_closed_) return;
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

void Fleet::received(Switchboard::Line line, const protocol::Frame& frame) {
  Member& member = *member_on_line_.at(line);
  if (frame.type == protocol::FrameType::hello) {
    take_hello(member, frame.payload);
  } else if (frame.type != protocol::FrameType::heartbeat && member.number && member.working() && on_frame) {
    on_frame(*member.number, frame);
  }
}

std::vector<Inventory> Fleet::close_roll(const std::vector<std::string>& first, const Absence& never_arrived) {
  const auto enrol = [this](Member& member) {
    if (member.number) return;
    member.number = static_cast<std::uint32_t>(roll_.size());
    roll_.push_back(&member);
  };
  if (!names_known_ && (expected_count_ == 0 || expected_count_ == first.size())) expect(first);
  std::vector<std::string> names;
  for (const auto& named : members_) names.push_back(named.first);
  std::sort(names.begin(), names.end(), natural_less);
  for (const std::string& name : first) {
    if (const auto found = members_.find(name); found != members_.end()) enrol(found->second);
  }
  for (const std::string& name : names) enrol(members_.at(name));
  roll_closed_ = true;
  std::vector<Inventory> nodes;
  for (Member* member : roll_) {
    if (!member->inventory) set_absence(*member, never_arrived);
    nodes.push_back(member->inventory ? std::exchange(*member->inventory, {}) : Inventory{.name = member->name});
    nodes.back().absence = member->absence;
  }
  return nodes;
}

void Fleet::send(std::uint32_t node, protocol::FrameType type, std::uint32_t task, std::string_view payload) {
  if (roll_[node]->working()) switchboard_.send(roll_[node]->line, type, task, payload);
}

void Fleet::tell_verdict(Member& member) {
  switchboard_.send(member.line, protocol::FrameType::verdict, 0, encode(verdict_.value_or(0)));
  member.heard_verdict = true;
}

void Fleet::announce(int status) {
  verdict_ = status;
  for (const auto& connected : member_on_line_) tell_verdict(*connected.second);
  switchboard_.flush();
}

bool Fleet::anyone_unreached() const {
  return members_.size() < expected_count_ ||
         std::any_of(members_.begin(), members_.end(), [](const auto& named) { return !named.second.heard_verdict; });
}

void Fleet::keep_alive() {
  const bool beats = next_heartbeat_.expired();
  if (beats) next_heartbeat_ = Deadline(15s);
  std::vector<Member*> frozen;
  for (const auto& [line, member] : member_on_line_) {
    if (beats) switchboard_.send(line, protocol::FrameType::heartbeat);
    if (switchboard_.silence(line) > silence_limit_) frozen.push_back(member);
  }
  for (Member* member : frozen) lose_member(*member, fmt::format("was silent for {}", format_duration(silence_limit_)));
}

void Fleet::turn(Duration limit) {
  switchboard_.turn(next_liveness_check_.within(limit));
  // If it is we who were stopped or busy, the agents' heartbeats are still unread.
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(last_turn_, now) > 2s) next_liveness_check_ = Deadline(2s);
  if (!next_liveness_check_.expired()) return;
  next_liveness_check_ = Deadline(500ms);
  keep_alive();
}

}  // namespace rdma_probe::coordinator
