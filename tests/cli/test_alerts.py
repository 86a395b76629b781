"""The shipped alert rules, under Prometheus's own tester."""

import subprocess
from pathlib import Path

import yaml

from lab.build import CHECKOUT

CASES = Path(__file__).with_name("alerts_test.yml")


def test_each_alert_fires_and_clears(promtool):
    done = subprocess.run([promtool, "test", "rules", CASES], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    for rule in yaml.safe_load((CHECKOUT / "etc/monitoring/prometheus-alerts.yml").read_text())["groups"][0]["rules"]:
        fires = ["exp_alerts" in check for check in checks if check["alertname"] == rule["alert"]]
        assert fires[:3] == [False, True, False], rule["alert"]
