"""The patrol's service, a real node_exporter and a real Prometheus, with the shipped dashboard and alerts."""

import json
import subprocess
from urllib.parse import urlencode

import pytest

from lab import unpack_packages
from lab.build import CHECKOUT
from lab.systemd import systemd_with
from probing import eventually

pytest_plugins = ["patrol_fixture"]
SHIPPED = CHECKOUT / "etc/monitoring"


@pytest.mark.slow
def test_every_query_of_the_dashboard_has_data_and_the_alert_follows_the_node(site):
    def ask(path, **arguments):
        done = lab.run(["busybox", "wget", "-qO-", f"http://127.0.0.1:9090/api/v1/{path}?{urlencode(arguments)}"])
        return json.loads(done.stdout)["data"] if done.returncode == 0 else None

    def query(expression):
        return (ask("query", query=expression.replace("$instance", ".*")) or {}).get("result")

    def alerts():
        return {(alert["labels"]["alertname"], alert["labels"].get("node")) for alert in ask("alerts")["alerts"]}

    lab = site.lab
    (lab.scratch / "textfiles").mkdir()
    (lab.scratch / "textfiles/fabric.prom").symlink_to(site.state / "fabric.prom")
    (lab.scratch / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(SHIPPED / "prometheus-alerts.yml")],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": ["127.0.0.1:9100"]}]}]}))
    lab.start([unpack_packages(["prometheus-node-exporter"]) / "usr/bin/prometheus-node-exporter",
               "--web.listen-address=127.0.0.1:9100", "--collector.disable-defaults", "--collector.textfile",
               "--collector.textfile.directory=textfiles"], stderr=subprocess.DEVNULL)
    lab.start([unpack_packages(["prometheus"]) / "usr/bin/prometheus", "--web.listen-address=127.0.0.1:9090",
               "--config.file=prometheus.yml", "--storage.tsdb.path=series"], stderr=subprocess.DEVNULL)
    lab.cut("n2", 2)
    with systemd_with(lab, site.shipped_units(f"--drain --state-dir={site.state}")) as systemd:
        assert systemd.run("systemctl", "start", "rdma-probe-patrol").returncode == 0
        eventually(lambda: query("rdma_probe_node_drained == 1"), "a scrape")
        assert not query("node_textfile_scrape_error > 0")
        dashboard = json.loads((SHIPPED / "grafana-dashboard.json").read_text())
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                assert query(target["expr"]), f"{panel['title']}: {target['expr']}"
        assert dashboard["templating"]["list"][1]["query"] == "label_values(rdma_probe_node_faulty, instance)"
        assert ask("label/instance/values", **{"match[]": "rdma_probe_node_faulty"}) == ["127.0.0.1:9100"]
        eventually(lambda: alerts() == {("RdmaNodeDrained", "n2")}, "the alert")
        lab.mend("n2", 2)
        assert systemd.run("systemctl", "start", "rdma-probe-patrol").returncode == 0
        eventually(lambda: not alerts(), "the end of the alert")
