"""The patrol on a real Slurm whose nodes are models of a DGX H100."""

from patrolling import Site


def test_the_patrol_drains_a_node_whose_gpu_path_loses_data(models, make_namespaces):
    site = Site(make_namespaces(4), "")
    files = [site.lab.scratch / f"gpu{index}" for index in range(8)]
    site.lab.run(f"for file in {' '.join(map(str, files))}; do cp -a /dev/null $file; done", check=True)
    site.configure("GresTypes=gpu\nNodeName=n[1-4] CPUs=4 Gres=gpu:8",
                   {"gres.conf": f"Name=gpu File={site.lab.scratch}/gpu[0-7]\n"})
    cluster = models("dgx_h100", 4).give_gpus()
    cluster.nodes["n3"].ports[2].gpu_loses_writes = True
    try:
        with cluster.on_lab(site.lab, cores=1) as environment:
            del environment["CUDA_VISIBLE_DEVICES"]  # only Slurm may give the step its GPUs
            done = site.lab.run(["rdma-probe", "patrol", "--drain", f"--state-dir={site.state}"], env=environment)
        assert site.drains() == {"n3": "mlx5_4 corrupt (rdma-probe patrol)"}, done.stdout + done.stderr
    finally:
        site.put_back()
