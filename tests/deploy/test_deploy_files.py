"""What can be said of deploy/ with no container engine."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from signoff.cli.serve import ROLES
from signoff.config.settings import parse_config
from signoff.processors.policy import load_policy
from signoff.streams.runtime.worker import DRAIN_SECONDS
from support import ROOT
from support.programs import program

DEPLOY = ROOT / "deploy"


def config_in(folder, variables, monkeypatch, roles=ROLES):
    with monkeypatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        config = parse_config((folder / "signoff.yaml").read_text(), folder / "signoff.yaml", roles)
    assert load_policy(config.policy.read_text(), "policy").file.rules
    assert config.metrics.listen == ("0.0.0.0", 9464) and config.metrics.token
    return config


def test_compose_starts_only_with_secrets_of_its_own(tmp_path, monkeypatch):
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("*.env"))
    command = [program("docker-compose"), "config", "--format", "json"]
    assert "make-secrets.sh" in subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr

    subprocess.run([folder / "make-secrets.sh"], check=True)
    secrets = (folder / ".env").read_text()
    assert len(set(re.findall(r"=[0-9a-f]{64}\n", secrets))) == 5 and (folder / ".env").stat().st_mode & 0o077 == 0
    assert subprocess.run([folder / "make-secrets.sh"], capture_output=True).returncode != 0
    assert (folder / ".env").read_text() == secrets

    services = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)["services"]
    for role in ROLES:
        config = config_in(folder / "compose", services[role]["environment"], monkeypatch, [role])
    for secret, holders in ("SIGNOFF_AGENT_KEY", {"gate", "console"}), ("SIGNOFF_PERSON_TOKEN", {"console"}):
        assert {name for name, service in services.items() if secret in service.get("environment", ())} == holders
    assert f"PLAINTEXT://{config.kafka.bootstrap[0]}" == services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    [scrape] = YAML(typ="safe").load(folder / "prometheus" / "prometheus.yml")["scrape_configs"]
    assert [services[name]["command"] for name in scrape["dns_sd_configs"][0]["names"]] == [["run", r] for r in ROLES]
    assert Path(scrape["authorization"]["credentials_file"]).name == services["prometheus"]["secrets"][0]["source"]
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())}
    assert published == {("console", "127.0.0.1"), ("grafana", "127.0.0.1")}


@pytest.fixture(scope="module")
def manifests():
    built = subprocess.run([program("kustomize"), "build", DEPLOY / "kubernetes"], capture_output=True, check=True)
    return list(YAML(typ="safe").load_all(built.stdout))


def test_the_manifests_meet_kubernetes_schemas(manifests):
    version = kubernetes_validate.latest_version()
    for manifest in manifests:
        kubernetes_validate.validate(manifest, version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifests[-1] | {"spec": {"tempalte": {}}}, version, strict=True)


def test_every_role_has_probes_a_volume_and_time_to_drain(manifests, monkeypatch):
    names = set(re.findall(r"\$\{(\w+)\}", (DEPLOY / "kubernetes" / "signoff.yaml").read_text()))
    assert names <= set(re.findall(r"`(\w+)`", (DEPLOY.parent / "docs/operating/running.md").read_text()))
    config = config_in(DEPLOY / "kubernetes", {name: f"made-up value of {name}" for name in names}, monkeypatch)
    sets = {each["metadata"]["name"]: each["spec"] for each in manifests if each["kind"] == "StatefulSet"}
    for role in ROLES:
        pod = sets[f"signoff-{role}"]["template"]["spec"]
        [container] = pod["containers"]
        assert container["args"] == ["run", role] and pod["securityContext"]["runAsNonRoot"]
        assert pod["terminationGracePeriodSeconds"] > DRAIN_SECONDS + 10
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys()
        assert {"name": "state", "mountPath": str(config.data_dir)} in container["volumeMounts"]
