// Lends "GPU" memory to whichever libibverbs comes next: the file's pages are registered under the GPU's address.

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "gpu.hpp"

using namespace cuda_standin;

namespace {

ibv_mr* register_host_pages(ibv_pd* domain, void* address, std::size_t bytes, std::uint64_t iova, unsigned access) {
  static const auto next = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(dlsym(RTLD_NEXT, "ibv_reg_mr_iova2"));
  return next(domain, address, bytes, iova, access);
}

std::atomic<int (*)(ibv_cq*, int, ibv_wc*)> poll_at_full_speed;

// Only a measurement on GPU memory has a context on its thread.
int poll_slowly(ibv_cq* queue, int most, ibv_wc* completions) {
  if (!in_context()) return poll_at_full_speed.load()(queue, most, completions);
  const int count = poll_at_full_speed.load()(queue, 1, completions);
  if (count > 0) usleep(40'000);
  return count;
}

ibv_mr* register_file(ibv_pd* domain, int file, off_t offset, std::size_t bytes, std::uint64_t iova, unsigned access) {
  auto& poll = domain->context->ops.poll_cq;
  if (has_trait("slow") && poll != poll_slowly) {
    poll_at_full_speed = poll;
    poll = poll_slowly;
  }
  const off_t skew = offset % getpagesize();
  const int sharing = has_trait("misrouted") ? MAP_PRIVATE | MAP_POPULATE : MAP_SHARED;
  void* pages = mmap(nullptr, skew + bytes, PROT_READ | PROT_WRITE, sharing, file, offset - skew);
  if (pages == MAP_FAILED) return nullptr;
  return register_host_pages(domain, static_cast<char*>(pages) + skew, bytes, iova, access);
}

ibv_mr* fail_with(int code) {
  errno = code;
  return nullptr;
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* address, std::size_t bytes, std::uint64_t iova, unsigned access) {
  const auto pointer = reinterpret_cast<Pointer>(address);
  const auto allocation = allocation_of(pointer, bytes);
  if (!allocation) return register_host_pages(domain, address, bytes, iova, access);
  if (!has_trait("peer-memory")) return fail_with(EFAULT);
  return register_file(domain, allocation->file, static_cast<off_t>(allocation->offset_of(pointer)), bytes, iova,
                       access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, std::uint64_t offset, std::size_t bytes, std::uint64_t iova, int fd,
                          int access) {
  if (!has_trait("nic-dmabuf")) return fail_with(EOPNOTSUPP);
  const off_t start = lseek(fd, 0, SEEK_CUR);
  if (start < 0) return fail_with(EBADF);
  if ((offset - iova) % getpagesize() != 0) return fail_with(EINVAL);
  return register_file(domain, fd, start + static_cast<off_t>(offset), bytes, iova, access);
}
