// One rank: it does what the agent says, a step at a time. Any call of NCCL may hang, and the agent then ends it.

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "rank/gpu.hpp"
#include "rank/nccl.hpp"
#include "rank/steps.hpp"

namespace rdma_probe::rank {
namespace {

int replies = STDOUT_FILENO;

void send_reply(const Reply& reply) {
  // Less than PIPE_BUF, so it is written whole.
  if (write(replies, &reply, sizeof reply) != sizeof reply) _exit(1);
}

bool read_request(Request& request) {
  auto* bytes = reinterpret_cast<char*>(&request);
  for (std::size_t have = 0; have < sizeof request;) {
    const ssize_t got = read(STDIN_FILENO, bytes + have, sizeof request - have);
    if (got <= 0) return false;
    have += got;
  }
  return true;
}

// No signal of the agent's may reach a rank under a wrapper, and the agent itself may be killed.
void* end_with_agent(void* /*unused*/) {
  for (pollfd input{STDIN_FILENO, POLLRDHUP, 0}; poll(&input, 1, -1) <= 0;) {
  }
  _exit(0);
}

double now_s() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

// The element at `index` is scale * shape(index) + offset. They are whole numbers whose sums a float holds exactly, so
// the order of the additions does not matter.
struct Pattern {
  // Both are prime, so that data which lands a power of two away from its place is seen.
  static constexpr std::size_t period = 262139;
  static constexpr std::size_t levels = 61;

  float scale = 0;
  float offset = 0;

  static Pattern to_reduce(int rank) { return {1, static_cast<float>(1 + rank % 59)}; }
  static Pattern reduced(int rank_count) {
    Pattern total;
    for (int rank = 0; rank < rank_count; ++rank) total = {total.scale + 1, total.offset + to_reduce(rank).offset};
    return total;
  }
  static Pattern sent(int from, int to) { return {1, static_cast<float>(64 * (1 + (from * 251L + to) % 131071))}; }

  void write(float* values, std::size_t count) const {
    for (std::size_t i = 0; i < count; ++i) values[i] = scale * static_cast<float>(i % levels) + offset;
  }
};

std::array<float, Pattern::period> expected;
std::array<float, Pattern::period> found;

class Rank {
 public:
  Rank(const char* library, char** command) : named_library_(library), command_(command) {}

  void take(const Request& request, Reply& reply) {
    switch (request.call) {
      case Call::load:
        return load(reply);
      case Call::open:
        gpu_.open(request.gpu, reply.text);
        reply.free_bytes = gpu_.free_bytes();
        return;
      case Call::make_id:
        return check(nccl_.ncclGetUniqueId(&reply.id), "ncclGetUniqueId");
      case Call::join:
        rank_ = request.rank;
        rank_count_ = request.rank_count;
        return complete(nccl_.ncclCommInitRank(&communicator_, rank_count_, request.id, rank_), "ncclCommInitRank");
      case Call::leave:
        return check(nccl_.ncclCommAbort(communicator_), "ncclCommAbort");
      default:
        return measure(request, reply);
    }
  }

 private:
  void load(Reply& reply) {
    Text why_not_nvidia{};
    const bool has_nvidia = gpu_.find_nvidia(why_not_nvidia);
    void* library = load_library(named_library_, !has_nvidia, command_);
    const bool is_rccl = library != nullptr && dlsym(library, "hipInit") != nullptr;
    if (library == nullptr && (has_nvidia || access("/dev/kfd", F_OK) == 0)) {
      give_up(Status::unprepared,
              "no %s is in the command's Python environment or on the loader's path; name it with --nccl-library",
              has_nvidia ? "libnccl.so.2" : "librccl.so.1");
    }
    if (!has_nvidia && !is_rccl) give_up(Status::unprepared, "%s", why_not_nvidia.data());
    if (is_rccl) gpu_.find_amd(library);
#define RDMA_PROBE_FIND(name) find_function(library, #name, nccl_.name);
    RDMA_PROBE_NCCL_FUNCTIONS(RDMA_PROBE_FIND)
#undef RDMA_PROBE_FIND
    check(nccl_.ncclGetVersion(&reply.version), "ncclGetVersion");
    reply.gpu_count = gpu_.count();
    Dl_info place{};
    dladdr(reinterpret_cast<void*>(nccl_.ncclGetVersion), &place);
    std::snprintf(reply.text.data(), reply.text.size(), "%s", place.dli_fname);
  }

  void check(Nccl::Result result, const char* call) const {
    if (result != Nccl::success && result != Nccl::in_progress)
      give_up(Status::failed, "%s gave %s", call, nccl_.ncclGetErrorString(result));
  }

  Nccl::Result state(const char* call) const {
    Nccl::Result result = Nccl::success;
    check(nccl_.ncclCommGetAsyncError(communicator_, &result), call);
    check(result, call);
    return result;
  }

  // It sleeps between looks, since NCCL's own threads may need the core.
  static void pause() {
    const timespec moment{0, 50'000};
    nanosleep(&moment, nullptr);
  }

  // NCCL_COMM_BLOCKING=0 lets a call return before it is done.
  void complete(Nccl::Result result, const char* call) const {
    check(result, call);
    while (state(call) == Nccl::in_progress) pause();
  }

  // After a network error the stream never finishes, and only the communicator tells.
  void wait_for_stream(const char* call) const {
    for (; !gpu_.is_idle(); pause()) state(call);
  }

  void fill(float* array, std::size_t count, Pattern pattern) const {
    pattern.write(expected.data(), std::min(count, Pattern::period));
    for (std::size_t at = 0; at < count; at += Pattern::period)
      gpu_.store(array + at, expected.data(), std::min(count - at, Pattern::period));
  }

  std::uint64_t count_wrong(const float* array, std::size_t count, Pattern pattern) const {
    pattern.write(expected.data(), std::min(count, Pattern::period));
    std::uint64_t wrong = 0;
    for (std::size_t at = 0; at < count; at += Pattern::period) {
      const std::size_t piece = std::min(count - at, Pattern::period);
      gpu_.load(found.data(), array + at, piece);
      for (std::size_t i = 0; i < piece; ++i) wrong += found[i] != expected[i] ? 1 : 0;
    }
    return wrong;
  }

  void make_room(std::size_t count) {
    if (count <= room_) return;
    gpu_.free(source_);
    gpu_.free(target_);
    source_ = gpu_.allocate(count);
    target_ = gpu_.allocate(count);
    room_ = count;
  }

  void enqueue(bool reduces, std::size_t count, const char* name) const {
    if (reduces) {
      return complete(
          nccl_.ncclAllReduce(source_, target_, count, Nccl::float32, Nccl::sum, communicator_, gpu_.stream()), name);
    }
    const std::size_t block = count / rank_count_;
    check(nccl_.ncclGroupStart(), name);
    for (int peer = 0; peer < rank_count_; ++peer) {
      check(nccl_.ncclSend(source_ + peer * block, block, Nccl::float32, peer, communicator_, gpu_.stream()), name);
      check(nccl_.ncclRecv(target_ + peer * block, block, Nccl::float32, peer, communicator_, gpu_.stream()), name);
    }
    complete(nccl_.ncclGroupEnd(), name);
  }

  // The first operation opens the connections and brings the ranks into step, so it is not timed.
  void measure(const Request& request, Reply& reply) {
    const bool reduces = request.call == Call::all_reduce;
    const char* name = reduces ? "all-reduce" : "all-to-all";
    const std::size_t count = request.size_bytes / sizeof(float);
    const int blocks = reduces ? 1 : rank_count_;
    const std::size_t block = count / blocks;
    make_room(count);
    if (request.checks) {
      for (int peer = 0; peer < blocks; ++peer)
        fill(source_ + peer * block, block, reduces ? Pattern::to_reduce(rank_) : Pattern::sent(rank_, peer));
      fill(target_, count, {});
      gpu_.finish_stores();
    }
    enqueue(reduces, count, name);
    wait_for_stream(name);
    const double start_s = now_s();
    for (std::uint32_t done = 0; done < request.iterations; ++done) enqueue(reduces, count, name);
    wait_for_stream(name);
    reply.elapsed_s = now_s() - start_s;
    for (int peer = 0; request.checks && peer < blocks; ++peer) {
      reply.wrong_elements += count_wrong(target_ + peer * block, block,
                                          reduces ? Pattern::reduced(rank_count_) : Pattern::sent(peer, rank_));
    }
  }

  const char* named_library_;
  char** command_;
  Gpu gpu_;
  Nccl nccl_{};
  Nccl::Communicator communicator_ = nullptr;
  int rank_ = 0;
  int rank_count_ = 1;
  float* source_ = nullptr;
  float* target_ = nullptr;
  std::size_t room_ = 0;
};

void prepare_environment(const char* interface) {
  // Only the log says which network NCCL chose. An empty file name means standard output, whatever nccl.conf says.
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,ENV,NET", 1);
  setenv("NCCL_DEBUG_FILE", "", 1);
  // It would give every communicator one address, so only its choice of an interface is kept.
  if (std::getenv("NCCL_COMM_ID") == nullptr) return;
  unsetenv("NCCL_COMM_ID");
  if (*interface != '\0') setenv("NCCL_SOCKET_IFNAME", interface, 1);
}

}  // namespace

void give_up(Status status, const char* format, ...) {
  Reply reply{.status = status};
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(reply.text.data(), reply.text.size(), format, arguments);
  va_end(arguments);
  send_reply(reply);
  // Not exit(): the libraries' own handlers may wait for the GPU.
  _exit(0);
}

void run_rank(const char* library, const char* interface, char** command) {
  replies = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, program_descriptor + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  prepare_environment(interface);
  pthread_t watcher{};
  if (pthread_create(&watcher, nullptr, end_with_agent, nullptr) != 0)
    give_up(Status::unprepared, "cannot start a thread; raise `ulimit -u`");
  Rank rank(library, command);
  for (Request request; read_request(request);) {
    Reply reply;
    rank.take(request, reply);
    send_reply(reply);
  }
  _exit(0);
}

}  // namespace rdma_probe::rank
