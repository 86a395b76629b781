#include "collective/rank_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>

#include "base/error.hpp"
#include "base/files.hpp"

namespace rdma_probe::collective {
namespace {

// The starter itself waits 5 s for a rank to end.
constexpr Duration starter_limit = 8s;
// An image may have to be fetched first. The coordinator's start-timeout is the limit that the user sees.
constexpr Duration container_limit = 24h;

}  // namespace

RankProcess::RankProcess() : log_file(memfd_create("nccl-log", MFD_CLOEXEC)) {
  if (!log_file) throw_errno("cannot create a file for NCCL's log");
  fcntl(log_file.get(), F_SETFL, O_APPEND);
  std::tie(channel, its_channel) = make_socket_pair();
}

// A rank that has gone shows when its reply is read.
void RankProcess::send(const rank::Request& request) const {
  ::send(channel.get(), &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<rank::Reply> RankProcess::receive() {
  closed = read_some(channel.get(), inbox_) == ReadStatus::closed;
  const std::size_t start = inbox_.find(std::string_view(rank::reply_mark.data(), rank::reply_mark.size()));
  rank::Reply reply;
  if (start == std::string::npos || inbox_.size() - start < sizeof reply) return std::nullopt;
  std::memcpy(&reply, inbox_.data() + start, sizeof reply);
  reply.text.back() = '\0';
  inbox_.erase(0, start + sizeof reply);
  return reply;
}

void RankProcess::read_log() {
  for (std::string piece(std::size_t{1} << 16, '\0');;) {
    const ssize_t size = pread(log_file.get(), piece.data(), piece.size(), log_bytes_read_);
    const std::string_view text(piece.data(), std::max<ssize_t>(size, 0));
    const std::size_t whole = text.rfind('\n') + 1;
    if (whole == 0 && text.size() < piece.size()) return;
    log.read(text.substr(0, whole));
    log_bytes_read_ += static_cast<off_t>(whole > 0 ? whole : text.size());
  }
}

std::string rank_program_path() { return own_program_path().replace_filename(rank::program_name); }

Starter::Starter(Descriptor held_task) : socket_(std::move(held_task)) {
  sched_getaffinity(0, sizeof cpus_, &cpus_);
  if (socket_) {
    exchange({}, nullptr, container_limit);
    return;
  }
  auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
  own_.emplace(ProcessSpec{.argv = {rank_program_path(), rank::start_flag},
                           .descriptors = {{theirs.get(), STDIN_FILENO}, {STDERR_FILENO, STDOUT_FILENO}}});
  socket_ = std::move(ours);
}

int Starter::exchange(const rank::StartRequest& request, const RankProcess* process, Duration limit) {
  iovec data{const_cast<rank::StartRequest*>(&request), sizeof request};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  std::array<int, 2> descriptors{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptors)> control{};
  if (process != nullptr) {
    descriptors = {process->its_channel.get(), process->log_file.get()};
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof descriptors);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), descriptors.data(), sizeof descriptors);
  }
  int status = 0;
  bool answered = sendmsg(socket_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof request;
  // Counted in waits of a second, so that a suspended job does not time out.
  for (Duration waited = 0s; answered && !wait_for(socket_.get(), POLLIN, Deadline(1s));)
    answered = (waited += 1s) < limit;
  if (answered && read(socket_.get(), &status, sizeof status) == sizeof status) return status;
  shutdown(socket_.get(), SHUT_RDWR);
  throw Error("the process that starts the ranks has gone or is stuck; the task's own error lines may say why");
}

void Starter::start(int slot, const std::vector<std::string>& words, RankProcess& process) {
  rank::StartRequest request{.slot = slot, .cpus = cpus_};
  std::size_t used = 0;
  for (const std::string& word : words) {
    if (used + word.size() >= request.words.size()) throw Error("a rank's command is too long; shorten --nccl-wrapper");
    used += word.copy(request.words.data() + used, word.size()) + 1;
    ++request.word_count;
  }
  exchange(request, &process, starter_limit);
  process.its_channel.reset();
}

std::string Starter::end(int slot) {
  const int status = exchange({.slot = slot}, nullptr, starter_limit);
  if (status == rank::still_runs) return "cannot be killed";
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  return fmt::format("ended with status {}", WEXITSTATUS(status));
}

// One in the task's place sees to that before it starts the command.
void Starter::close() {
  shutdown(socket_.get(), SHUT_RDWR);
  if (own_) own_->wait(Deadline(starter_limit));
}

}  // namespace rdma_probe::collective
