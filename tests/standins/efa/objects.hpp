#pragma once

// A stand-in for libefa, the libibverbs calls that reach it, and the device behind both. It is preloaded, and takes its
// devices from a made-up /sys/class/infiniband. Each call that the real ones would refuse is refused, and also logged
// to $STANDIN_FABRIC/refused, so that a fall-back in the caller cannot hide it.

#include <infiniband/verbs.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace efa_standin {

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t max_send_requests = 4096;
constexpr std::uint32_t max_receive_requests = 8192;
constexpr std::uint32_t max_inline_bytes = 32;
constexpr std::uint32_t max_send_bytes = 8928;
constexpr int max_completions = 32768;
constexpr std::uint8_t retry_for_ever = 7;

// A completion's status, with the device's own code for it.
struct Status {
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::uint32_t vendor_code = 0;
  bool operator==(const Status&) const = default;
};
constexpr Status invalid_address_handle{IBV_WC_LOC_QP_OP_ERR, 4};
constexpr Status invalid_local_key{IBV_WC_LOC_PROT_ERR, 5};
constexpr Status bad_local_length{IBV_WC_LOC_LEN_ERR, 6};
constexpr Status bad_remote_address{IBV_WC_REM_ACCESS_ERR, 7};
constexpr Status bad_remote_pair{IBV_WC_REM_INV_RD_REQ_ERR, 9};
constexpr Status receiver_not_ready{IBV_WC_RNR_RETRY_EXC_ERR, 10};
constexpr Status bad_remote_length{IBV_WC_REM_INV_REQ_ERR, 11};
constexpr Status unknown_peer{IBV_WC_REM_OP_ERR, 14};
constexpr Status never_answered{IBV_WC_RESP_TIMEOUT_ERR, 15};

// The files of a device's `standin` folder; `Efa` in machine.py says what each means.
struct Traits {
  bool read, write, rnr_retry, events, blocked, other_zone;
  long max_rdma_bytes, mbit, delay_us, give_up_ms, receive_stall_ms;
};

struct Device : ibv_device {
  bool is_efa = false;
  ibv_gid gid{};
  Traits traits{};
  Clock::time_point link_free;
  std::map<std::string, std::uint64_t> counters;

  void publish_counters() const;
};

struct Region : ibv_mr {
  std::uint64_t iova = 0;
  unsigned access = 0;
};

struct AddressHandle : ibv_ah {
  ibv_gid peer{};
};

struct Channel : ibv_comp_channel {
  std::deque<ibv_cq*> events;
};

struct CompletionQueue : ibv_cq {
  std::deque<ibv_wc> ready;
  std::condition_variable filled;
  std::atomic<bool> looks_empty = true;  // can be read without the lock
  bool armed = false;
  unsigned unacknowledged_events = 0;
  unsigned empty_polls = 0;

  void add(const ibv_wc& completion);
};

struct Request {
  std::uint64_t id = 0;
  ibv_wr_opcode opcode = IBV_WR_SEND;
  ibv_sge local{};
  bool is_inline = false;
  std::string inline_bytes;
  std::uint64_t remote_address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t immediate = 0;
  std::uint32_t address_handle = 0;
  std::uint32_t peer_pair = 0;
  std::uint32_t qkey = 0;
  Clock::time_point posted;
};

struct Receive {
  std::uint64_t id = 0;
  ibv_sge buffer{};
};

struct QueuePair : ibv_qp_ex {
  ibv_qp_cap capacity{};
  std::uint64_t operations = 0;
  bool signals_all = false;
  std::uint32_t qkey = 0;
  std::uint8_t rnr_retry = 0;
  std::vector<Request> batch;  // between ibv_wr_start and ibv_wr_complete
  int batch_error = 0;
  std::deque<Request> in_flight;
  std::deque<Receive> receives;
  // An entry stays taken until its completion has been polled.
  std::uint32_t sends_taken = 0;
  std::uint32_t receives_taken = 0;
};

// Everything in this process, under one lock.
struct Host {
  std::mutex mutex;
  std::list<Device> devices;
  std::map<std::uint32_t, Region> regions;
  std::map<std::uint32_t, AddressHandle> address_handles;
  std::map<std::uint32_t, QueuePair> pairs;
  std::uint32_t last_handle = 0;
};

Host& host();
inline Device& device_of(const ibv_context* context) { return *static_cast<Device*>(context->device); }
inline QueuePair& pair_of(ibv_qp* pair) { return *static_cast<QueuePair*>(reinterpret_cast<ibv_qp_ex*>(pair)); }
std::string fabric_folder();

// Logs the reason, and gives `code` back, in errno too.
int refuse(int code, const std::string& reason);
inline std::nullptr_t refuse_object(int code, const std::string& reason) {
  refuse(code, reason);
  return nullptr;
}

// Null unless `piece` lies in a region of this domain that has `access`.
char* resolve(const ibv_pd* domain, const ibv_sge& piece, unsigned access);

int poll_completions(ibv_cq* queue, int most, ibv_wc* completions);
int arm_completions(ibv_cq* queue, int solicited_only);
int post_sends(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused);
int post_receives(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr** refused);
void offer_posting_calls(QueuePair& pair);

// The device's two threads, which sleep until there is work.
void start_requester(const ibv_gid& own);
void start_responder(const ibv_gid& own);
void launch(QueuePair& pair, Request request);

}  // namespace efa_standin
