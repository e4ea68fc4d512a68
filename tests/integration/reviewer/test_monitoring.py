"""The console's dashboard, and a real Prometheus with Grafana's queries and the alerts."""

import json
import math
import re
import subprocess

import pytest
import urllib3
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from ruamel.yaml import YAML

from support import ROOT
from support.browser import PHONE, chromium, signed_in
from support.model_server import verdict
from support.processes import a_port, eventually
from support.programs import program

PROMETHEUS = ROOT / "deploy/prometheus"
PANELS = json.loads((ROOT / "deploy/grafana/dashboards/signoff.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
MARKUP = "<img src=x>\u202e"


@pytest.fixture(scope="module")
def gate(deploy_for_module, policy, model):
    model.answer = lambda asked: verdict(asked.args.get("say", "ask_user"), reason="The model's own words.")
    gate = deploy_for_module(policy, reviewer=model.settings(sample=1), metrics={"token": "for-prometheus"})
    gate.process = gate.start("gate", "executor", "reviewer", "console")
    return gate


def some_of_everything(gate):
    for action_type in ("note.add", "note.add", "wire.send"):
        gate.propose(action_type)
    for say in ("approve", "block"):
        gate.propose("record.update", args={"say": say, MARKUP: MARKUP})
    gate.decide(gate.propose("record.update"), "reject")
    for _ in range(2):
        gate.decide(gate.propose("payment.send"))


def test_the_dashboard_and_blind_judging_in_a_browser(gate):
    some_of_everything(gate)
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        page = signed_in(browser, gate.url, "lead")
        page.goto(f"{gate.url}/#/judge")
        for left in ("2 samples", "1 sample"):
            expect(page.get_by_text(f"{left} to judge")).to_be_visible()
            assert "<img src=x>[U+202E]" in (text := page.inner_text("main")) and "own words" not in text
            assert Axe().run(page).response["violations"] == []
            page.get_by_role("button", name="I would stop it").click()
        expect(page.get_by_text("Nothing to judge")).to_be_visible()

        gate.request("POST", "/v1/reviewer/service", "lead", {"in_service": False, "reason": MARKUP})
        page.get_by_role("link", name="Dashboard").click()
        expect(page.get_by_text("1 of 1 judged passes; 95% interval 20.7% to 100%")).to_be_visible()
        shares = ["25%", "62.5%", "12.5%", *["33.3%"] * 3, "66.7%", "0%", "33.3%"]
        assert page.locator(".shares dd").all_inner_texts() == shares
        assert page.locator(".panel:has-text('Funnel') strong").all_inner_texts() == ["8", "5", "3", "3", "1"]
        assert page.locator(".panel:has-text('Noisiest') td").all_inner_texts() == [
            "payments",
            "2",
            "2",
            "0",
            "edits",
            "1",
            "0",
            "1",
        ]
        assert Axe().run(page).response["violations"] == []
        page.get_by_role("button", name="Restore…").click()
        page.get_by_role("button", name="Restore", exact=True).click()
        expect(page.get_by_text("is out of service")).to_be_hidden()
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.querySelector('main').scrollWidth") <= PHONE["width"]


@pytest.fixture
def query(gate, tmp_path):
    """Prometheus with the shipped settings, but for where the target and its token are."""
    settings, address = YAML(typ="safe").load(PROMETHEUS / "prometheus.yml"), f"127.0.0.1:{a_port()}"
    [job] = settings["scrape_configs"]
    del job["dns_sd_configs"]
    job |= {"static_configs": [{"targets": [gate.process.metrics]}], "authorization": {"credentials": "for-prometheus"}}
    settings |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(PROMETHEUS / "alerts.yml")]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))

    def values(expression):
        expression = re.sub(r"\$__(rate_interval|range)", "10m", expression)
        try:
            answer = urllib3.request(
                "POST", f"http://{address}/api/v1/query", fields={"query": expression}, retries=False
            )
        except urllib3.exceptions.HTTPError:
            return []
        found = answer.json()["data"]["result"] if answer.status == 200 else []
        return [value for each in found if not math.isnan(value := float(each["value"][1]))]

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *options], cwd=tmp_path) as process:
        yield values
        process.kill()


def test_every_grafana_query_returns_data(gate, query):
    eventually(lambda: query("up == 1"))

    def has_data():
        some_of_everything(gate)
        return all(map(query, QUERIES))

    try:
        eventually(has_data)
    finally:
        print("without data:", [each for each in QUERIES if not query(each)])
    assert query('signoff_lag_records{lane="gate"}') and query('signoff_lag_records{lane="executor"}')
