"""The prolog runs as root, and takes nothing from a place that another user can change."""

import os

import pytest

pytest_plugins = ["standins.tcpx.fixtures"]


def open_file(node, file):
    file.chmod(0o664)
    return file


def open_folder(node, file):
    file.parent.parent.chmod(0o777)
    return file


def give_away(node, file):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(file, 1001, -1)
    return file


def link_into_open_folder(node, file):
    (node.folder / "link").symlink_to(open_folder(node, file))
    return node.folder / "link"


def own_file(node, text):
    file = node.folder / "site/etc/file"
    file.parent.mkdir(parents=True)
    file.write_text(text)
    for path in (file, *file.parents[:2]):
        path.chmod(0o755)
    return file


@pytest.mark.parametrize("spoil", [open_file, open_folder, give_away, link_into_open_folder])
def test_a_configuration_that_others_can_change_is_passed_over(a3, spoil):
    """A dry run, since the defaults name this machine's /run."""
    output = a3.prolog(12, "--dry-run", "--config", spoil(a3, own_file(a3, a3.config.read_text())))
    assert "is passed over" in output and f"{a3.folder}/site" in output
    assert "in /run/rdma-probe/job-12" in output and "would start no TCPX daemon" in output


def test_the_owner_of_slurm_conf_is_trusted(a3):
    (a3.folder / "slurm.conf").touch()
    for file in (a3.folder / "slurm.conf", a3.config):
        give_away(a3, file)
    a3.prolog(12)
    assert a3.engine.running()


@pytest.mark.parametrize("key", ["socket_root", "gpu_nic_topology", "credential_helper", "library_dir"])
def test_no_daemon_starts_from_a_path_that_others_can_change(a3, key):
    a3.configure(**{key: open_folder(a3, own_file(a3, ""))})
    assert f"{key}: {a3.folder}/site can be changed by other users" in a3.prolog(12)
    assert not a3.engine.calls and "NCCL" not in "".join(a3.env_lines(12))


def test_a_sticky_folder_may_be_above_the_sockets_but_not_hold_them(a3):
    a3.run_dir.chmod(0o1777)
    assert "socket_root" in a3.prolog(12) and not a3.engine.running()
    a3.configure(socket_root=a3.run_dir / "sockets")
    a3.prolog(13)
    assert a3.engine.running()


def test_state_below_an_open_folder_is_neither_read_nor_written(a3):
    a3.top["state_dir"] = state = open_folder(a3, own_file(a3, "")).with_name("state")
    a3.configure()
    assert "state_dir cannot be trusted" in a3.prolog(12) and "state_dir cannot be trusted" in a3.epilog(12)
    assert not state.exists() and not a3.engine.calls


def test_an_squeue_that_others_can_change_is_not_run(plain_node):
    (plain_node.folder / "squeue").chmod(0o777)
    plain_node.prolog(1)
    assert "chmod go-w" in plain_node.prolog(2) and not plain_node.calls_of("squeue")
