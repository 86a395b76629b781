#include "explain/patterns.hpp"

namespace rdma_probe::explain {
namespace {

constexpr std::string_view retries_ran_out = "its RDMA retries ran out";
constexpr std::string_view tcp_timed_out = "a TCP connection went unanswered";
constexpr std::string_view cannot_connect = "it could not reach a peer to connect";
constexpr std::string_view no_route_between_nics =
    "it could not connect two NICs; where the rails are separate, set NCCL_CROSS_NIC=0";
constexpr std::string_view gpu_memory = "ran out of GPU memory";
constexpr std::string_view host_memory = "ran out of memory";
constexpr std::string_view link_fell = "lost its link";
constexpr std::string_view card_failed = "had a fatal error";
constexpr std::string_view locked_memory =
    "NCCL could not register memory; the limit on locked memory (ulimit -l) is probably too low";
constexpr std::string_view protection =
    "a NIC could not reach a buffer; with GPUDirect, check PCIe's ACS and the IOMMU";

using enum Meaning;

constexpr Pattern pattern_table[] = {
    // Our own line, from job/fault_counters.cpp
    {link_dropped, "the link of {device} ({aliases}) dropped", link_fell},
    {link_dropped, "the link of {device} dropped", link_fell},
    {link_errors, "errors rose on {device} ({aliases})"},
    {link_errors, "errors rose on {device}: "},
    {link_unanswered, "peers did not answer {device} ({aliases}): *_exceeded", retries_ran_out},
    {link_unanswered, "peers did not answer {device} ({aliases})"},
    {link_unanswered, "peers did not answer {device}: *_exceeded", retries_ran_out},

    // Slurm
    {node_failed, "Node failure on {hosts}$", "Slurm lost the node"},
    {node_failed, "DUE TO NODE FAILURE", "Slurm lost a node"},
    {killed_for_memory, "srun: error: {host}: task {task}: Out Of Memory", host_memory},
    {killed_for_memory, "srun: error: {hosts}: tasks {tasks}: Out Of Memory", host_memory},
    {exited, "srun: error: {hosts}: task {tasks}: Exited with exit code {status}$"},
    {exited, "srun: error: {hosts}: tasks {tasks}: Exited with exit code {status}$"},
    {exited, "srun: error: {hosts}: task {tasks}: {signal}"},
    {exited, "srun: error: {hosts}: tasks {tasks}: {signal}"},
    {killed_for_memory, " oom_kill event", host_memory},
    {killed_for_memory, " oom-kill event", host_memory},
    {ended, " CANCELLED AT *DUE TO TIME LIMIT", "The job reached its time limit"},
    {ended, " CANCELLED AT *DUE TO PREEMPTION", "The job was preempted"},
    {ended, " CANCELLED AT ", "The job or its step was cancelled"},
    {ended, "Job step aborted", "The step was cancelled"},
    {ended, "srun: Terminating ", "The step was cancelled"},

    // NCCL, RCCL and their plugins
    {place, "comm 0x* rank {rank} nranks {world} cudaDev"},
    {place, "Bootstrap : Using *:{address}<"},
    {place, "Bootstrap: Using *:{address}<"},
    {place, "]; OOB *:{address}<"},
    {place, "#  Rank {rank} Group 0 Pid {pid} on {host} device"},
    {place, "#  Rank {rank} Pid {pid} on {host} device"},
    {unreachable, "completion from peer {peer}<*> with error 12,|localGid {address}|remoteGid {peer_gid}",
     retries_ran_out},
    {unreachable,
     "completion from peer {peer}<*> with status=12 |localGid {address}|remoteGids{peer_gid}| hca {device}",
     retries_ran_out},
    {unreachable,
     "completion from peer {peer}<*> with status=IBV_WC_RETRY_EXC_ERR|localGid {address}|remoteGids{peer_gid}"
     "| hca {device}",
     retries_ran_out},
    {unreachable, "completion with error 12,", retries_ran_out},
    {misconfigured, "completion from peer {peer}<*> with error 4,", protection},
    {misconfigured, "completion from peer {peer}<*> with status=4 ", protection},
    {misconfigured, "completion from peer {peer}<*> with status=IBV_WC_LOC_PROT_ERR", protection},
    {victim, "completion from peer "},
    {link_dropped, "{device} Got async event : port error", link_fell},
    {link_dropped, "{device} Got async error event: port error", link_fell},
    {link_dropped, "{device} Got non-fatal async event: port error", link_fell},
    {link_dropped, "{device} Got async event : local catastrophic error", card_failed},
    {link_dropped, "{device} async fatal event: local catastrophic error", card_failed},
    {unreachable,
     "ibv_modify_qp failed *Connection timed out|on dev {device},|local GID {address},"
     "|remote GID {peer_gid}",
     no_route_between_nics},
    {unreachable, "ibv_modify_qp failed *Network is unreachable", no_route_between_nics},
    {misconfigured, "ibv_modify_qp failed ", "NCCL could not set up a queue pair; check NCCL_IB_GID_INDEX"},
    {misconfigured, "WARN Call to ibv_reg_mr*Cannot allocate memory", locked_memory},
    {misconfigured, "WARN Call to ibv_create_*Cannot allocate memory", locked_memory},
    {unreachable, "Call to recv from {peer}<*> failed : Connection timed out", tcp_timed_out},
    {unreachable, "Call to send to {peer}<*> failed : Connection timed out", tcp_timed_out},
    {victim, "Call to recv from {peer}<"},
    {victim, "Call to send to {peer}<"},
    {victim, "closed by remote peer {peer}<"},
    // The peer is left out: all ranks call on the first, so a wrong interface or a firewall would point at that one.
    {unreachable, "> failed : No route to host", cannot_connect},
    {unreachable, "> failed : Network is unreachable", cannot_connect},
    {unreachable, "No route to host, exceeded", cannot_connect},
    {unreachable, "Connection timed out, exceeded", cannot_connect},
    {victim, "socketStartConnect: *failed"},
    {victim, "NET/OFI Request *completed with error"},
    {victim, "{host}: Test NCCL failure "},
    {out_of_memory, "Cuda failure *'out of memory'", gpu_memory},
    {plugin_missing, "NET/Plugin: Could not find: "},
    {misconfigured, "Error: network * not found", "the network that NCCL_NET names is missing, or its plugin is"},
    {misconfigured, "Failed to initialize any NET plugin", "NCCL found none of the networks that it may use"},
    {misconfigured, "no socket interface found", "no interface matches NCCL_SOCKET_IFNAME"},
    {misconfigured, "Duplicate GPU detected", "two ranks were given the same GPU"},
    {misconfigured, "Mismatched NCCL version", "the ranks have different releases of NCCL"},
    {misconfigured, "connect incompatible devices", "InfiniBand and RoCE ports are mixed; choose with NCCL_IB_HCA"},
    {misconfigured, "while creating shared memory segment", "/dev/shm is too small for NCCL"},

    // Python and PyTorch
    {raised, "{type}Exception: "},
    {raised, "{type}AssertionError$"},
    {out_of_memory, "{type}MemoryError$", host_memory},
    {out_of_memory, "{type}MemoryError: Unable to allocate", host_memory},
    {out_of_memory, "CUDA out of memory", gpu_memory},
    {out_of_memory, "HIP out of memory", gpu_memory},
    {out_of_memory, "CUDA error: out of memory", gpu_memory},
    {out_of_memory, "DefaultCPUAllocator: can't allocate", host_memory},
    {gpu_failed, "CUDA error: uncorrectable ", "had a fault in its GPU's hardware"},
    {raised, "exception: CUDA error: ", "had an error on its GPU"},
    {raised, "exception: HIP error: ", "had an error on its GPU"},
    {timed_out, "caught collective operation timeout"},
    {progress,
     "detected by watchdog at work|last enqueued work: {enqueued},|last completed work: {completed}"
     "|last enqueued NCCL work: {enqueued},|last completed NCCL work: {completed}."},
    {progress, "Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."},
    {progress, "preparing to dump debug info"},
    {timed_out, "failed to pass monitoredBarrier"},
    {victim, "DistBackendError"},
    {victim, "DistNetworkError"},
    {victim, "DistStoreError"},
    {victim, "NCCL error"},
    {victim, "NCCL Error "},
    {victim, "NCCL communicator "},
    {victim, "ncclRemoteError"},
    {victim, "ncclSystemError"},
    {victim, "ncclInternalError"},
    {victim, "Error: Socket Timeout"},
    {victim, "Error: *Broken pipe"},

    {victim, "Error: *Connection refused"},
    {victim, "Error: *Connection timed out"},
    {victim, "Error: *Network is unreachable"},
    {victim, "Error: *No route to host"},
    {victim, "Error: *reset by peer"},
    {victim, "Error: The client socket has "},
    {raised, "{type}Error: "},
    {victim, "store based barrier"},
    {victim, "TimeoutError: "},
    {misconfigured, "The server socket has failed to listen", "the rendezvous port is taken; choose another"},
    {wrapper, "torch.distributed.elastic.*Error"},
    {wrapper, "SignalException: Process"},
    {wrapper, "CalledProcessError"},
    {wrapper, "ProcessRaisedException"},
    {wrapper, "ProcessExitedException"},
    {wrapper, "Sending process {pid} closing signal"},
    {summary_root, "Root Cause (first observed failure)"},
    {summary_host, "host      : {host}$"},
    {summary_rank, "rank      : {rank} (local_rank: {local_rank})"},
    {summary_exit, "exitcode  : {status} (pid: {pid})"},
    {summary_exit, "traceback : Signal {signal_number} (*) received by PID {pid}$"},

    // Gloo
    {timed_out, "Timed out waiting *ms for "},
    {timed_out, "Timed out after *ms: Rank "},
    {timed_out, "Application timeout caused pair closure"},
    {unreachable, "Read error [{peer}]:*: Connection timed out", tcp_timed_out},
    {unreachable, "Read error [{peer}]:*: No route to host", tcp_timed_out},
    {victim, "Read error [{peer}]"},
    {victim, "closed by peer [{peer}]"},
    {misconfigured, "Unable to find address for", "no interface matches GLOO_SOCKET_IFNAME"},
    {victim, "gloo/transport/"},
    {victim, "RuntimeError: [/"},
    {victim, "RuntimeError: [../"},
    {victim, "connectFullMesh failed"},

    // UCX
    {unreachable, "Transport retry count exceeded| on {device}/", retries_ran_out},
    {unreachable, "transport retry counter exceeded", retries_ran_out},
    {unreachable, "unhandled timeout error", "a peer never answered it"},
    {unreachable_peer, "[rqpn 0x| rlid {peer_lid}]| dlid={peer_lid} | dgid {peer_gid}| dgid={peer_gid}"},
    {link_dropped, "IB Async event on {device}: port error", link_fell},
    {victim, "send completion with error: *[qpn "},
    {victim, "Endpoint timeout"},
    {victim, "Connection reset by remote peer"},
    {misconfigured, "no active messages transport",
     "UCX has no transport to a peer; check UCX_TLS and UCX_NET_DEVICES"},

    // Open MPI
    {exited, "noticed that process rank {rank} with PID {pid} on node {host} exited on|signal {signal_number} "},
    {exited, "due to process rank {rank} with PID {pid} on node {host} "},
    {exited, "MPI_ABORT was invoked on rank {rank} in communicator MPI_COMM_WORLD"},
    {daemon_lost, "Remote daemon: * on node {host}$", "mpirun lost its daemon there"},
    {unreachable, "RETRY EXCEEDED ERROR", retries_ran_out},
    {victim, " MPI_ERR_"},
    {victim, "mca_btl_tcp_frag_recv: readv failed"},
};

}  // namespace

std::span<const Pattern> patterns() { return pattern_table; }

}  // namespace rdma_probe::explain
