// Preloaded over a real device, to give it a fault or a limit. VERBS_FAULT chooses which:
//   corrupt    keeps overwriting one byte of the area that data arrives in
//   bad-rkey   hands out a wrong remote key, so that the peer's requests end in a real completion error
//   small      refuses inline data above 101 bytes, queues above 40 entries, and ibv_wr_*

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

constexpr std::size_t corrupted_offset = 1234;

bool fault_is(std::string_view name) {
  const char* chosen = std::getenv("VERBS_FAULT");
  return chosen != nullptr && name == chosen;
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void keep_corrupting(volatile unsigned char* target) {
  for (;;) {
    target[corrupted_offset] = 0xEE;
    std::this_thread::yield();
  }
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, size_t length, uint64_t iova, unsigned access) {
  ibv_mr* region = real<decltype(ibv_reg_mr_iova2)>("ibv_reg_mr_iova2")(domain, address, length, iova, access);
  if (region != nullptr && fault_is("bad-rkey")) region->rkey ^= 0x55;
  if (region != nullptr && fault_is("corrupt")) {
    std::thread(keep_corrupting, static_cast<unsigned char*>(address) + (length - 4096) / 2).detach();
  }
  return region;
}

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = real<decltype(ibv_open_device)>("ibv_open_device")(device);
  if (context != nullptr && fault_is("small")) verbs_get_ctx(context)->create_qp_ex = nullptr;
  return context;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  const ibv_qp_cap& wanted = attributes->cap;
  if (fault_is("small") && (wanted.max_inline_data > 101 || wanted.max_send_wr > 40 || wanted.max_recv_wr > 40)) {
    errno = EINVAL;
    return nullptr;
  }
  return real<decltype(ibv_create_qp)>("ibv_create_qp")(domain, attributes);
}
