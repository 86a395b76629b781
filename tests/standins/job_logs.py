"""Made-up lines of a job's output, in the forms that the programs' sources print."""

NCCL_STATUS = {"2.18": "error {0}, opcode 0, len 0, vendor err 129 (Recv)",
               "2.22": "status={0} opcode=0 len=0 vendor err 129 (Recv)",
               "2.29": "status={1}({0}) opcode=IBV_WC_SEND(0) vendor_err=129 "}
STATUS_NAMES = {4: "IBV_WC_LOC_PROT_ERR", 5: "IBV_WC_WR_FLUSH_ERR", 12: "IBV_WC_RETRY_EXC_ERR"}


def nccl(host: str, text: str, pid: int = 700) -> str:
    return f"{host}:{pid}:{pid + 9} [0] NCCL INFO {text}\n"


def nccl_warning(host: str, text: str, pid: int = 700) -> str:
    return f"\n{host}:{pid}:{pid + 9} [0] transport/net_ib.cc:2100 NCCL WARN {text}\n"


def nccl_start(host: str, address: str, rank: int, ranks: int, pid: int = 700) -> str:
    return (nccl(host, f"Bootstrap: Using eth0:{address}<0>", pid)
            + nccl(host, f"ncclCommInitRankConfig comm 0x5e0 rank {rank} nranks {ranks} cudaDev 0 nvmlDev 0 busId 60 "
                   "commId 0x7f - Init COMPLETE", pid))


def completion(host: str, peer: str, status: int = 12, release: str = "2.22", gids: tuple[str, str] | None = None,
               pid: int = 700) -> str:
    text = NCCL_STATUS[release].format(status, STATUS_NAMES[status])
    if gids:
        text += f" localGid ::ffff:{gids[0]} remoteGid{' ' if release == '2.18' else 's'}::ffff:{gids[1]}"
    device = "" if release == "2.18" else " hca mlx5_2"
    return nccl_warning(host, f"NET/IB: Got completion from peer {peer}<40112> with {text}{device}", pid)


def torch_error(rank: int, text: str) -> str:
    return f"[rank{rank}]:[E102 05:58:11.939910688 ProcessGroupNCCL.cpp:689] {text}\n"


def timeout(rank: int) -> str:
    return torch_error(rank, f"[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=10, "
                       "OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600016 milliseconds "
                       "before timing out.")


def progress(rank: int, enqueued: int, completed: int, group: int = 0) -> str:
    return torch_error(rank, f"[PG ID {group} PG GUID {group} Rank {rank}] Received a dump signal due to a collective "
                       "timeout from  rank 0 and we will try our best to dump the debug info. Last enqueued NCCL "
                       f"work: {enqueued}, last completed NCCL work: {completed}.This is most likely caused by")


def traceback(rank: int | None, exception: str) -> str:
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "    step()", exception]
    return "".join(f"{line}\n" if rank is None else f"[rank{rank}]: {line}\n" for line in lines)


def closed(rank: int | None, address: str = "192.0.2.9") -> str:
    return traceback(rank, f"RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by "
                     f"peer [{address}]:1089")


def torchrun_exit(host: str, rank: int, status: int, local_rank: int = 0) -> str:
    return ("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \ntrain.py FAILED\n"
            f"Root Cause (first observed failure):\n[0]:\n  time      : 2027-01-02_05:57:53\n  host      : {host}\n"
            f"  rank      : {rank} (local_rank: {local_rank})\n  exitcode  : {status} (pid: {900 + rank})\n")


def ucx_retries(host: str, peer: str) -> str:
    """`peer` is such as "rlid 7" or "dgid ::ffff:192.0.2.1 tc 0"."""
    prefix = f"[{host}:311  :0:311] ib_mlx5_log.c:177  "
    return (f"{prefix}Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)\n"
            f"{prefix}DCI QP 0xd16 wqe[6]: SEND s-e [rqpn 0x17de {peer}] [inl len 61]\n")


def link_news(host: str, news: str) -> str:
    return f"slurmstepd: error: rdma-probe: {host}: during this job, {news}\n"


SAMPLE = "".join([nccl_start("n1", "192.0.2.1", 0, 3), completion("n2", "192.0.2.1", gids=("10.0.0.2", "10.0.0.1")),
                  ucx_retries("n3", "rlid 7"), timeout(0), progress(1, 9, 9), progress(2, 10, 9), closed(2),
                  traceback(1, "ValueError: no"), "1: \x1b[31m", torchrun_exit("n2", 1, -9),
                  link_news("n2", "the link of mlx5_0:1 (LID 7) dropped once"),
                  "srun: error: n1: tasks 0-1: Killed\nsrun: error: Node failure on n[2-3]\n"])
