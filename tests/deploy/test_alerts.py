"""Prometheus's alerts and Grafana's queries, with nothing running."""

import json
import re
import subprocess

from prometheus_client.metrics import MetricWrapperBase
from ruamel.yaml import YAML

from signoff.streams import metrics
from support import ROOT
from support.programs import program

PROMETHEUS = ROOT / "deploy/prometheus"
ALERTS = YAML(typ="safe").load(PROMETHEUS / "alerts.yml")["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy/grafana/dashboards/signoff.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def test_every_alert_has_a_firing_case_a_quiet_case_and_a_runbook_entry():
    done = subprocess.run(
        [program("promtool"), "test", "rules", "alerts_test.yml"], cwd=PROMETHEUS, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    cases = [
        case
        for test in YAML(typ="safe").load(PROMETHEUS / "alerts_test.yml")["tests"]
        for case in test["alert_rule_test"]
    ]
    names = [alert["alert"] for alert in ALERTS]
    assert {(case["alertname"], bool(case["exp_alerts"])) for case in cases} == {
        (name, fires) for name in names for fires in (True, False)
    }
    assert re.findall(r"^## (\w+)", (ROOT / "docs/operating/runbook.md").read_text(), re.MULTILINE) == names


def test_queries_use_only_declared_metrics():
    families = [each.describe()[0] for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]
    declared = {family.name + "_total" * (family.type == "counter") for family in families}
    used = re.findall(r"signoff_\w+", " ".join([*QUERIES, *(alert["expr"] for alert in ALERTS)]))
    assert {name.removesuffix("_bucket") for name in used} <= declared
