"""Models of real machines, from their drivers' sources and published shapes. Each takes the node's number."""

from collections.abc import Callable

from .description import BNXT, EFA, HFI1, IRDMA, Gpu, Node, Pcie, Port

XDR, NDR, HDR, EDR = "800 Gb/sec (4X XDR)", "400 Gb/sec (4X NDR)", "200 Gb/sec (4X HDR)", "100 Gb/sec (4X EDR)"
# The networks beside the compute fabric.
STORAGE, FRONT_END = 2, 3


def _one_switch_for_each_gpu(ports: list[Port], count: int = 8, amd: bool = False) -> Node:
    return Node(ports, {switch: Pcie() for switch in range(count)}, [Gpu(switch, amd=amd) for switch in range(count)])


def dgx_h100(_number: int) -> Node:
    """The storage ports are of the same model and rate as the eight beside the GPUs."""
    compute = [Port(f"mlx5_{name}", "InfiniBand", 400, NDR, switch=switch)
               for switch, name in enumerate((0, 3, 4, 5, 6, 9, 10, 11))]
    storage = [Port(f"mlx5_{name}", "InfiniBand", 400, NDR, network=STORAGE, in_fabric=False) for name in (1, 7)]
    return _one_switch_for_each_gpu(compute + storage)


def dgx_h100_with_partitions(number: int) -> Node:
    """Hosts are limited members of the default partition, and the tenant's key is not at one index everywhere."""
    node = dgx_h100(number)
    for port in node.ports:
        port.pkeys = (0x7FFF, *[0] * (number % 3), 0x8012, 0)
    node.nccl_conf = f"NCCL_IB_PKEY={1 + number % 3}"
    return node


def hgx_with_roce(_number: int) -> Node:
    """Only the class and the GID of nccl.conf work well, and it leaves out two front-end ports of the same model."""
    compute = [Port(f"mlx5_{switch}", "Ethernet", 400, NDR, switch=switch, routed_gid=5, lossless_class=106,
                    latency_us=2.5) for switch in range(8)]
    front_end = [Port(f"mlx5_{8 + i}", "Ethernet", 400, NDR, switch=4 * i, network=FRONT_END, in_fabric=False)
                 for i in range(2)]
    node = _one_switch_for_each_gpu(compute + front_end)
    node.nccl_conf = "NCCL_IB_HCA=^=mlx5_8,mlx5_9\nNCCL_IB_GID_INDEX=5\nNCCL_IB_TC=106"
    return node


def bonded_roce(_number: int) -> Node:
    return _one_switch_for_each_gpu([Port(f"mlx5_bond_{switch}", "Ethernet", 200, HDR, switch=switch,
                                          members_up=[True, True], latency_us=2.5) for switch in range(8)])


def aws_p5(_number: int) -> Node:
    """As hwloc shows a p5.48xlarge, each EFA's link and the uplink that four of them share are 16 GT/s x8."""
    node = _one_switch_for_each_gpu([
        Port(f"rdmap{79 + 17 * switch + i}s0", "Unknown", 100, EDR, EFA, 0xEFA1, switch, Pcie(16, 8), latency_us=9)
        for switch in range(8) for i in range(4)])
    node.uplinks = {switch: Pcie(16, 8) for switch in range(8)}
    return node


def azure_hb(number: int) -> Node:
    """Both are virtual functions. The Ethernet one looks ready for RoCE, which its network does not carry."""
    return Node([Port("mlx5_ib0", "InfiniBand", 400, NDR, device_id=0x101E, pcie=None, pkeys=(0x8003, 0x7FFF)),
                 Port("mlx5_an0", "Ethernet", 100, EDR, device_id=0x101A, pcie=None, ip_mtu=1500, network=100 + number,
                      in_fabric=False)])


def mi300x_with_broadcom(_number: int) -> Node:
    """Before about Linux 6.6 the port's own rate says 100 Gb/s for anything over 40."""
    return _one_switch_for_each_gpu([Port(f"bnxt_re{switch}", "Ethernet", 400, EDR, BNXT, 0x1760, switch, latency_us=3)
                                     for switch in range(8)], amd=True)


def cpu_node(_number: int) -> Node:
    return Node([Port("mlx5_0", "InfiniBand", 200, HDR, device_id=0x101B, pcie=Pcie(16)),
                 Port("irdma0", "Ethernet", 1, "2.5 Gb/sec (1X SDR)", IRDMA, 0x124F, pcie=Pcie(8, 4), ip_mtu=1500,
                      network=FRONT_END, in_fabric=False, latency_us=15)])


def gb300(_number: int) -> Node:
    """As rdma-core's rdma_topo has it, a GPU shares its root port only with a ConnectX-8's DMA function.

    The card's other switch leads to host memory, at Grace's fifth generation.
    """
    compute = [Port(f"mlx5_{i}", "InfiniBand", 800, XDR, device_id=0x1023, switch=i, pcie=Pcie(64), data_direct=4 + i)
               for i in range(4)]
    front_end = Port("mlx5_4", "Ethernet", 200, HDR, device_id=0xA2DC, network=FRONT_END, in_fabric=False)
    return Node([*compute, front_end], {switch: Pcie(32, lower_end_gtps=64) for switch in range(8)},
                [Gpu(4 + i, Pcie(64), nested=True, blackwell=True) for i in range(4)])


def gb300_virtual(number: int) -> Node:
    """The tree is flat and shows no NIC's link. Only NCCL's topology file tells each NIC's GPU."""
    compute = [Port(f"mlx5_{1 + i}", "InfiniBand", 800, XDR, device_id=0x101E, pcie=None, hidden_gbps=420)
               for i in range(4)]
    management = Port("mlx5_0", "Ethernet", 100, EDR, device_id=0x101E, pcie=None, ip_mtu=1500, network=100 + number,
                      in_fabric=False)
    return Node([*compute, management], gpus=[Gpu(None, Pcie(64), blackwell=True) for _ in range(4)],
                nccl_conf="NCCL_TOPO_FILE=/sys/class/nccl-topo.xml",
                nccl_pairs={"mlx5_1": 2, "mlx5_2": 3, "mlx5_3": 0, "mlx5_4": 1})


def _hgx_b300(ports: list[Port]) -> Node:
    """Each ConnectX-8 is a switch with the GPU below it, at the sixth generation. The CPUs have only the fifth."""
    return Node(ports, {switch: Pcie(32, lower_end_gtps=64) for switch in range(8)},
                [Gpu(switch, Pcie(64), blackwell=True) for switch in range(8)])


def multi_plane_xdr(_number: int) -> Node:
    """Each port is four planes of 200 Gb/s, and its card has a second device that only manages them."""
    return _hgx_b300([Port(f"mlx5_{switch}", "InfiniBand", 800, XDR, device_id=0x1023, switch=switch, pcie=Pcie(64),
                           planes=4) for switch in range(8)])


def multi_plane_roce(_number: int) -> Node:
    """As Sichek describes a B300: each card has twelve ports, of which 3, 6, 9 and 12 lead to separate planes."""
    links = [Pcie(64) for _ in range(8)]
    return _hgx_b300([Port(f"roce_r{switch}", "Ethernet", 200, HDR, device_id=0x1023, switch=switch, pcie=links[switch],
                           number=number, disabled_numbers=(number - 2, number - 1), network=10 + number, ece=0b11,
                           latency_us=2.5) for switch in range(8) for number in (3, 6, 9, 12)])


def grace(_number: int) -> Node:
    """A flat tree, where nothing but their sum tells the compute ports from the faster front-end card."""
    compute = [Port(f"mlx5_{i}", "InfiniBand", 200, HDR) for i in range(8)]
    front_end = Port("mlx5_8", "Ethernet", 400, NDR, device_id=0xA2DC, network=FRONT_END, in_fabric=False)
    return Node([*compute, front_end], gpus=[Gpu(None) for _ in range(4)])


def hgx_b200(number: int) -> Node:
    """Four InfiniBand functions lead only to the node's own NVSwitches."""
    compute = [Port(f"mlx5_{switch}", "InfiniBand", 400, NDR, switch=switch) for switch in range(8)]
    bridge = [Port(f"mlx5_{8 + i}", "InfiniBand", 100, "100 Gb/sec (2X HDR)", switch=4, pcie=Pcie(8, 2),
                   network=100 + number, in_fabric=False, product_data="MLX:MN=MLNX:SMDL=SW_MNG") for i in range(4)]
    return _one_switch_for_each_gpu(compute + bridge)


def omni_path(_number: int) -> Node:
    """The driver runs verbs on the CPU. What they reach is a guess, chosen to be far under the link's rate."""
    return Node([Port("hfi1_0", "InfiniBand", 100, EDR, HFI1, 0x24F0, pcie=Pcie(8), pkeys=(0x8001, 0x7FFF), cpu_gbps=55,
                      latency_us=4)])


MACHINES: dict[str, Callable[[int], Node]] = {model.__name__: model for model in (
    dgx_h100, dgx_h100_with_partitions, hgx_with_roce, bonded_roce, aws_p5, azure_hb, mi300x_with_broadcom, cpu_node,
    gb300, gb300_virtual, multi_plane_xdr, multi_plane_roce, grace, hgx_b200, omni_path)}
