// Compiles only if the rank's declarations pass the same arguments as the real nccl.h.

#include <nccl.h>

#include <type_traits>

#include "rank/nccl.hpp"

using rdma_probe::rank::Nccl;
using rdma_probe::rank::UniqueId;

// Handles are pointers, and enumerations are ints.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <>
struct Plain<ncclComm_t> : std::type_identity<void*> {};
template <>
struct Plain<cudaStream_t> : std::type_identity<void*> {};
template <>
struct Plain<ncclUniqueId> : std::type_identity<UniqueId> {};
template <class T>
requires(!std::is_const_v<T> && !std::is_void_v<T>) struct Plain<T*> : std::type_identity<typename Plain<T>::type*> {
};
template <class Result, class... Arguments>
auto plain(Result (*)(Arguments...)) -> typename Plain<Result>::type (*)(typename Plain<Arguments>::type...);

#define AGREES(name) static_assert(std::is_same_v<decltype(plain(&name)), decltype(Nccl::name)>);
RDMA_PROBE_NCCL_FUNCTIONS(AGREES)
static_assert(sizeof(UniqueId) == sizeof(ncclUniqueId) && alignof(UniqueId) == alignof(ncclUniqueId));
static_assert(Nccl::success == ncclSuccess && Nccl::in_progress == ncclInProgress);
static_assert(Nccl::float32 == ncclFloat32 && Nccl::sum == ncclSum);
