"""The lab's slurm.conf."""

from pathlib import Path

USER = "alice"

# The daemon's port stays bound until the last of its threads has ended.
STOP_DAEMON = """
pid=$(cat /run/{0}.pid 2>/dev/null) || pid=
if [ -n "$pid" ] && kill -9 "$pid" 2>/dev/null; then
  while grep -qs '^State:.[^ZX]' /proc/"$pid"/task/*/status; do sleep 0.05; done
fi
rm -f /run/{0}.pid
"""


def _key(line: str) -> str:
    return line.partition("=")[0].strip().lower()


def slurm_conf(folder: Path, node_count: int, node_shape: str, own_lines: str, site_lines: str, ipv6: bool) -> str:
    """Each of `site_lines` replaces the lab's line with the same key."""
    suffix = "-v6" if ipv6 else ""
    addresses = ",".join(f"n{number}{suffix}" for number in range(1, node_count + 1))
    lines = f"""\
ClusterName=lab
SlurmctldHost=login(login{suffix})
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmctldPidFile=/run/slurmctld.pid
SlurmctldLogFile={folder}/shared/logs/slurmctld.log
SlurmdSpoolDir=/run/slurmd
SlurmdPidFile=/run/slurmd.pid
SlurmdLogFile={folder}/shared/logs/%n.log
PlugStackConfig=/run/plugstack.conf
MailProg=/bin/true
MpiDefault=none
MessageTimeout=30
KillWait=5
ReturnToService=2
PropagateResourceLimitsExcept=MEMLOCK
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
{"CommunicationParameters=EnableIPv6,DisableIPv4" if ipv6 else ""}
{own_lines}
NodeName=n[1-{node_count}] NodeAddr={addresses} {node_shape}
PartitionName=lab Nodes=ALL Default=YES State=UP
""".splitlines()
    site = [line.strip() for line in site_lines.splitlines()]
    replaced = {_key(line) for line in site}
    return "".join(f"{line}\n" for line in [*(line for line in lines if line and _key(line) not in replaced), *site])
