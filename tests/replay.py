"""Holds `rdma-probe judge` to the verdict of the run that wrote a report."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from lab import build


def _without_digits(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A report rounds its figures, which can change the last digit of one in a sentence."""
    return [{**each, "reason": re.sub(r"[\d.]+", "", each["reason"]), "evidence": len(each["evidence"])}
            for each in findings]


def _without_shares(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The same holds for a share of two figures."""
    return [{**node, "devices": [{**device, "peer_percent": None} for device in node["devices"]]}
            for node in document["nodes"]]


def check_replay(document: dict[str, Any]) -> None:
    """Raises unless the results alone give the same findings, warnings and NIC statuses again."""
    assert all(each["next_step"] for each in document["findings"] + document["warnings"])
    with tempfile.TemporaryDirectory() as folder:
        saved, written, config = Path(folder, "saved.json"), Path(folder, "again.json"), Path(folder, "empty.toml")
        saved.write_text(json.dumps({**document, "verdict": "healthy", "findings": [], "warnings": []}))
        config.touch()
        done = subprocess.run([build.build_dir() / "bin/rdma-probe", "judge", saved, "--output", written], text=True,
                              env={"RDMA_PROBE_CONFIG": str(config)}, capture_output=True, timeout=60)
        assert written.exists(), done.stderr
        again = json.loads(written.read_text())
    assert _without_digits(again["findings"]) == _without_digits(document["findings"]), done.stdout
    # A run can be interrupted after its last measurement, which its own judge then never hears of.
    if not document["interrupted"]:
        assert _without_digits(again["warnings"]) == _without_digits(document["warnings"]), done.stdout
        assert (_without_shares(again), again.get("exclude")) == (_without_shares(document), document.get("exclude"))
        assert done.returncode == {"healthy": 0, "faulty": 1, "untested": 3}[document["verdict"]]
