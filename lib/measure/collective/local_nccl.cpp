#include "collective/local_nccl.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include "base/error.hpp"
#include "base/text.hpp"
#include "collective/bootstrap.hpp"
#include "node/nccl_network.hpp"

namespace rdma_probe::collective {
namespace {

using protocol::NcclAnswer;
using protocol::NcclOrder;
using protocol::NcclStep;

// With less, NCCL cannot be sure of its own buffers.
constexpr std::uint64_t least_free_mib = 512;

class RankFailure : public Error {
 public:
  RankFailure(FailureKind how, const std::string& reason) : Error("{}", reason), kind(how) {}
  FailureKind kind;
};

// The code had two digits less before 2.9.
std::string version_text(int code) {
  const int major_unit = code < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
}

auto every_rank(rank::Call call) {
  return [call](std::uint32_t gpu) { return rank::Request{.call = call, .gpu = static_cast<std::int32_t>(gpu)}; };
}

}  // namespace

LocalNccl::LocalNccl(const protocol::AgentSettings& settings, const node::NcclSettings& nccl, bool step_has_gpus,
                     Descriptor held_task, Inventory& inventory)
    : settings_(settings.nccl.value_or(protocol::NcclRun{})),
      call_limit_(protocol::bootstrap_call_limit(settings)),
      program_(settings_.wrapper.empty() ? rank::program_name
                                         : fmt::format("/proc/self/fd/{}", rank::program_descriptor)) {
  node::follow_socket_settings(nccl, inventory);
  const bool has_gpus = step_has_gpus || !inventory.gpus.empty() || !inventory.amd_gpus.empty();
  if (!settings.nccl && !has_gpus && !nccl.any_set()) return;
  inventory.rdma_turned_off_by = node::setting_against_rdma(nccl, inventory.nics);
  bootstrap_ = node::choose_bootstrap(nccl);
  listener_ = listen_for_calls(bootstrap_);
  if (bootstrap_.interface || bootstrap_.setting) inventory.bootstrap = bootstrap_;
  try {
    if (settings.nccl) starter_.emplace(std::move(held_task));
  } catch (const Error& error) {
    use_.error = error.what();
  }
}

NcclAnswer LocalNccl::obey(const NcclOrder& order) {
  NcclAnswer answer;
  try {
    take(order, answer);
  } catch (const RankFailure& failure) {
    answer.failure = {failure.kind, std::nullopt, failure.what()};
  } catch (const std::exception& error) {
    answer.failure = {FailureKind::setup, std::nullopt, error.what()};
  }
  const std::lock_guard lock(mutex_);
  if (order.step == NcclStep::start || order.step == NcclStep::kill || order.checks) answer.use = use_;
  return answer;
}

void LocalNccl::take(const NcclOrder& order, NcclAnswer& answer) {
  if (order.step == NcclStep::call) {
    answer.call_errors = call_peers(bootstrap_, order.peers, call_limit_);
    return;
  }
  if (!starter_) throw Error("{}", use_.error.value_or("the agent was not told to run ranks"));
  const Ranks ranks = running(order.gpu);
  switch (order.step) {
    case NcclStep::start:
      return start_ranks(order.gpu, answer);
    case NcclStep::make_id:
      for (const auto& made : ask(running(order.gpu.value_or(0)), every_rank(rank::Call::make_id)))
        answer.id.assign(made.second.id.data(), made.second.id.size());
      return;
    case NcclStep::join:
      return void(ask(ranks, [&](std::uint32_t gpu) {
        rank::Request request{.call = rank::Call::join,
                              .rank = static_cast<std::int32_t>(order.first_rank + gpu - order.gpu.value_or(0)),
                              .rank_count = static_cast<std::int32_t>(order.rank_count)};
        order.id.copy(request.id.data(), request.id.size());
        return request;
      }));
    case NcclStep::run:
      return run(order, answer);
    case NcclStep::leave:
      return void(ask(ranks, every_rank(rank::Call::leave)));
    default:
      // They all begin to end at once.
      for (const auto& each : ranks) shutdown(each.second->channel.get(), SHUT_RDWR);
      for (const auto& [gpu, process] : ranks) {
        const std::lock_guard lock(mutex_);
        end_rank(gpu, *process);
        if (answer.warning.empty()) answer.warning = process->log.first_warning;
      }
  }
}

// The first rank finds the library and counts the GPUs. It also shows the bootstrap interface of this very library,
// in the container and with its settings.
void LocalNccl::survey(NcclAnswer& answer) {
  Ranks first{{0, launch(0, program_)}};
  rank::Reply loaded;
  try {
    loaded = ask(first, every_rank(rank::Call::load)).at(0);
  } catch (const RankFailure& failure) {
    // A wrapper that passes on no descriptor may still see the installed program.
    if (failure.kind != FailureKind::agent_lost || settings_.wrapper.empty()) throw;
    first = {{0, launch(0, program_ = rank_program_path())}};
    loaded = ask(first, every_rank(rank::Call::load)).at(0);
  }
  {
    const std::lock_guard lock(mutex_);
    use_.library = settings_.library = loaded.text.data();
    use_.version = version_text(loaded.version);
    use_.gpus.resize(std::clamp(loaded.gpu_count, 1, rank::most_ranks));
  }
  ask(first, every_rank(rank::Call::make_id));
  const std::lock_guard lock(mutex_);
  const NcclLog& log = first.at(0)->log;
  if (log.interface && (log.interface != bootstrap_.interface || log.address != bootstrap_.address)) {
    bootstrap_ = {log.interface, log.address};
    listener_ = listen_for_calls(bootstrap_);
  }
  answer.bootstrap = bootstrap_;
}

void LocalNccl::start_ranks(std::optional<std::uint32_t> only, NcclAnswer& answer) {
  const bool is_first = !use_.library;
  if (is_first) survey(answer);
  const Ranks old = running(only);
  Ranks fresh;
  for (std::uint32_t gpu = 0; gpu < use_.gpus.size(); ++gpu) {
    if (only.value_or(gpu) == gpu && !old.contains(gpu)) fresh[gpu] = launch(gpu, program_);
  }
  ask(fresh, every_rank(rank::Call::load));
  open_gpus(is_first ? running(only) : fresh, answer);
}

void LocalNccl::open_gpus(const Ranks& ranks, NcclAnswer& answer) {
  for (const auto& [gpu, reply] : ask(ranks, every_rank(rank::Call::open))) {
    if (reply.free_bytes >> 20 < least_free_mib) {
      throw Error("GPU {} has {} MiB of memory free, and NCCL needs {}; end what else runs on it", gpu,
                  reply.free_bytes >> 20, least_free_mib);
    }
    const std::lock_guard lock(mutex_);
    use_.gpus.at(gpu).pci = to_lower(reply.text.data());
    if (answer.free_bytes == 0 || reply.free_bytes < answer.free_bytes) answer.free_bytes = reply.free_bytes;
  }
}

void LocalNccl::run(const NcclOrder& order, NcclAnswer& answer) {
  const Ranks ranks = running(order.gpu);
  const rank::Request request{
      .call = order.operation == Operation::all_reduce ? rank::Call::all_reduce : rank::Call::all_to_all,
      .size_bytes = order.size_bytes,
      .iterations = order.iterations,
      .checks = order.checks};
  std::set<int> devices;
  for (const auto& [gpu, reply] : ask(ranks, [&](std::uint32_t) { return request; })) {
    answer.elapsed_s += reply.elapsed_s;
    answer.wrong_elements += reply.wrong_elements;
    const std::lock_guard lock(mutex_);
    devices.insert(ranks.at(gpu)->log.sending_devices.begin(), ranks.at(gpu)->log.sending_devices.end());
  }
  answer.nic_count = devices.size();
}

std::shared_ptr<RankProcess> LocalNccl::launch(std::uint32_t gpu, const std::string& program) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> words = settings_.wrapper;
  words.insert(words.end(),
               {program, rank::rank_flag, settings_.library, bootstrap_.interface ? "=" + *bootstrap_.interface : ""});
  words.insert(words.end(), settings_.command.begin(), settings_.command.end());
  auto process = std::make_shared<RankProcess>();
  starter_->start(static_cast<int>(gpu), words, *process);
  return ranks_[gpu] = process;
}

LocalNccl::Ranks LocalNccl::running(std::optional<std::uint32_t> gpu) {
  const std::lock_guard lock(mutex_);
  Ranks chosen = ranks_;
  std::erase_if(chosen, [&](const auto& each) { return gpu.value_or(each.first) != each.first; });
  return chosen;
}

// The deadline is the coordinator's, which alone knows whether other nodes are still at work.
template <class MakeRequest>
LocalNccl::Replies LocalNccl::ask(const Ranks& ranks, const MakeRequest& request_for) {
  std::vector<pollfd> channels;
  for (const auto& [gpu, process] : ranks) {
    const rank::Request request = request_for(gpu);
    const std::lock_guard lock(mutex_);
    if (request.call == rank::Call::join) process->log.begin_communicator();
    process->send(request);
    channels.push_back({process->channel.get(), POLLIN, 0});
  }
  Replies replies;
  while (replies.size() < ranks.size()) {
    if (poll(channels.data(), channels.size(), -1) <= 0) continue;
    auto channel = channels.begin();
    for (auto each = ranks.begin(); each != ranks.end(); ++each, ++channel) {
      const auto& [gpu, process] = *each;
      const std::optional<rank::Reply> reply = channel->revents != 0 ? process->receive() : std::nullopt;
      if (!reply && !process->closed) continue;
      const std::lock_guard lock(mutex_);
      if (!reply || reply->status != rank::Status::done) fail(gpu, *process, reply);
      read_log(gpu, *process);
      replies[gpu] = *reply;
      channel->fd = -1;
    }
  }
  return replies;
}

void LocalNccl::fail(std::uint32_t gpu, RankProcess& process, const std::optional<rank::Reply>& reply) {
  const std::string ending = end_rank(gpu, process);
  const NcclLog& log = process.log;
  const auto with = [](const std::string& detail) { return detail.empty() ? "" : " (" + detail + ")"; };
  if (!reply) {
    throw RankFailure(FailureKind::agent_lost,
                      fmt::format("the rank of GPU {} {}{}", gpu, ending, with(log.last_other_line)));
  }
  const bool unprepared =
      reply->status == rank::Status::unprepared || log.first_warning.find("out of memory") != std::string::npos;
  throw RankFailure(unprepared ? FailureKind::setup : FailureKind::broken,
                    printable(reply->text.data()) + with(log.first_warning));
}

// The GPU may have a new rank by now.
std::string LocalNccl::end_rank(std::uint32_t gpu, RankProcess& process) {
  const auto found = ranks_.find(gpu);
  if (found == ranks_.end() || found->second.get() != &process) return "was ended";
  ranks_.erase(found);
  std::string ending = starter_->end(static_cast<int>(gpu));
  read_log(gpu, process);
  return ending;
}

void LocalNccl::read_log(std::uint32_t gpu, RankProcess& process) {
  process.read_log();
  const NcclLog& log = process.log;
  // Should one rank alone fall back, the node has.
  if (log.network && !use_.uses_sockets()) {
    std::tie(use_.network, use_.provider, use_.nics, use_.remarks) =
        std::tie(log.network, log.provider, log.nics, log.remarks);
  }
  if (log.network_channels == 0 || gpu >= use_.gpus.size()) return;
  NcclGpu& own = use_.gpus[gpu];
  if (own.nics.empty()) own.nics = log.sending_nics();
  own.gpudirect = own.gpudirect == true || log.gpudirect_channels > 0;
  use_.gpudirect = std::none_of(use_.gpus.begin(), use_.gpus.end(), [](auto& each) { return each.gpudirect == false; });
}

void LocalNccl::end_ranks() {
  const std::lock_guard lock(mutex_);
  if (starter_) starter_->close();
}

}  // namespace rdma_probe::collective
