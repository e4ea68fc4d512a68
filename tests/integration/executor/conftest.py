"""One deployment for all of this folder. Each connector takes the types that start with its name."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.deployment import Deployment
from support.target import CountingTarget

RULES = [{"id": "routine", "action": "*.run", "level": "L1"}, {"id": "careful", "action": "*.ask", "level": "L3"}]
RULES.append({"id": "files", "action": "files.*", "level": "L1"})


class Site(Deployment):
    def __init__(self, directory, bootstrap):
        self.crm, self.careful, self.narrow = (CountingTarget(keys).start() for keys in (False, True, False))
        self.away = CountingTarget()  # a test starts it
        self.files = directory / "files"
        self.files.mkdir(parents=True)
        connectors = {
            "crm": self.crm.record_connector(),
            "blind": self.crm.connector(undo="reverse_diff"),
            "preflighted": self.crm.record_connector(read_url=None),
            "plain": self.crm.connector(timeout="2m"),
            "busy": self.crm.connector(),
            "paced": self.crm.connector(rate=10),
            "trickle": self.crm.record_connector(rate=0.5),
            "brief": self.careful.connector(key_ttl="2s", max_backoff="200ms"),
            "narrow": self.narrow.record_connector(max_in_flight=3, timeout="2m"),
            "away": self.away.record_connector(max_backoff="200ms"),
            "files": {"kind": "files", "root": str(self.files)},
            "tool": {"kind": "permit"},
            "hasty": {"kind": "permit", "timeout": "1s"},
        }
        connectors = {name: settings | {"actions": [f"{name}.*"]} for name, settings in connectors.items()}
        super().__init__(directory, bootstrap, {"rules": RULES}, connectors)

    def propose(self, action_type, who="sales-agent", wait=60, **fields):
        return super().propose(action_type, who, wait, **{"args": {"note": "hello"}} | fields)

    def record(self, **fields):
        self.crm.edit(record := uuid.uuid4().hex, **fields)
        return record

    def write(self, record, old, new, action_type="crm.run", field="owner", **fields):
        return self.propose(action_type, target={"id": record}, diff={field: {"from": old, "to": new}}, **fields)

    def many(self, count, action_type, **fields):
        """Without waiting for their results."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda _: self.propose(action_type, wait=0, **fields), range(count)))

    def statuses(self, actions):
        return {self.settled(action)["status"] for action in actions}

    def operate(self, path, code=200, who="lead", **body):
        response = self.request("POST", f"/v1/{path}", who, body)
        assert response.status == code, response.data
        return response.json()

    def halts(self):
        return self.request("GET", "/v1/halts", "watcher").json()["items"]

    def forbid(self, *types):
        rules = [
            {"id": f"no-{n}", "action": each, "level": "forbidden", "reason": "No."} for n, each in enumerate(types)
        ]
        self.operate("policies", text=json.dumps({"rules": RULES + rules}))

    def lines(self, *arguments, code=0):
        done = self.command(*arguments, "--json")
        assert done.returncode == code, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="package")
def running_site(bootstrap, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("executor"), bootstrap).create_topics()
    try:
        site.start()
        yield site
    finally:
        site.kill_all()
        for target in (site.crm, site.careful, site.narrow):
            target.stop()


@pytest.fixture
def site(running_site):
    yield running_site
    print(running_site.logs())  # shown if the test failed
    for halt in running_site.request("GET", "/v1/halts?held=false", "lead").json()["items"]:
        running_site.operate("resume", **{kind: halt.get(kind) for kind in ("agent", "type", "connector")})
