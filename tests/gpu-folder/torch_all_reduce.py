"""Under torchrun: SIZE_BYTES ITERATIONS REPEATS. Rank 0 prints the bus bandwidth of each repeat, in GB/s."""

import importlib
import sys
import time


def main(size_bytes: int, iterations: int, repeats: int) -> None:
    torch, distributed = importlib.import_module("torch"), importlib.import_module("torch.distributed")
    distributed.init_process_group("nccl", device_id=torch.device("cuda:0"))
    ranks = distributed.get_world_size()
    array = torch.zeros(size_bytes // 4, device="cuda")

    def time_s(count: int) -> float:
        start = time.monotonic()
        for _ in range(count):
            distributed.all_reduce(array)
        torch.cuda.synchronize()
        return (time.monotonic() - start) / count

    for _ in range(repeats):
        time_s(1)
        gbytes_per_s = size_bytes / time_s(iterations) / 1e9 * 2 * (ranks - 1) / ranks
        if distributed.get_rank() == 0:
            print("bus bandwidth", gbytes_per_s)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
