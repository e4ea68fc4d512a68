"""One deployment under its own prefix, and the ways in which agents, people and intruders reach it."""

import asyncio
import itertools
import json
import shutil
import uuid

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from signoff.config.settings import parse_config
from signoff.schemas.serde.codec import DEAD_LETTER
from signoff.schemas.signing import AGENT_SIGNATURE, new_key, sign_proposal
from signoff.schemas.topics import Topic
from signoff.streams.audit.recovery import set_up
from signoff.streams.control import following_control
from signoff.streams.kafka.cluster import Cluster, connect, read_up_to
from signoff.streams.kafka.topics import create_missing
from support.processes import Process, a_port, eventually, signoff

AGENTS = ("sales-agent", "other-agent")
PEOPLE = {
    "clerk": ["approver"],
    "second-clerk": ["approver"],
    "lead": ["approver", "manager", "operator"],
    "watcher": ["auditor"],
}


def secret_of(name):
    return f"test-secret-of-{name}"


class Deployment:
    def __init__(self, directory, bootstrap, policy, connectors=None, kafka=None, **settings):
        self.directory, self.processes, self._numbers = directory, [], itertools.count()
        self.url = f"http://127.0.0.1:{a_port()}"
        self.settings = {
            "signing_key": new_key(),
            "kafka": {"bootstrap": bootstrap, "prefix": f"t{uuid.uuid4().hex[:8]}", "partitions": 2} | (kafka or {}),
            "console": {"listen": self.url.removeprefix("http://")},
            "agents": {name: {"key": secret_of(name)} for name in AGENTS},
            "people": {name: {"token": secret_of(name), "roles": roles} for name, roles in PEOPLE.items()},
            "connectors": connectors or {"nothing": {"kind": "none", "actions": ["*"]}},
        } | settings
        self._http = urllib3.PoolManager(maxsize=64, retries=False, timeout=120)
        directory.mkdir(exist_ok=True)
        (directory / "policy.yaml").write_text(policy if isinstance(policy, str) else json.dumps(policy))
        self.save_settings()

    def save_settings(self):
        path = self.directory / "signoff.yaml"
        path.write_text(json.dumps(self.settings, indent=1))
        self.config = parse_config(path.read_text(), path)

    def create_topics(self):
        async def create(cluster):
            await create_missing(cluster)
            async with following_control(cluster, setting_up=True) as control:
                await set_up(control, "tests")
                return self

        return self.with_cluster(create)

    def start(self, *roles, ready=True, **options):
        """With no roles, all of them in one process."""
        roles, metrics = roles or ("gate", "executor", "console"), f"127.0.0.1:{a_port()}"
        log = self.directory / f"{next(self._numbers)}-{'-'.join(roles)}.log"
        process = Process("run", *roles, "--metrics-listen", metrics, log=log, **options)
        process.metrics = metrics
        self.processes.append(process)
        return process.until_it_says("Ready") if ready else process

    def stop_all(self):
        """A successor then starts at once. After a kill it waits until the group has missed the dead worker."""
        for process in self.processes:
            process.stop()

    def kill_all(self):
        for process in self.processes:
            process.kill()

    def empty_the_disk(self):
        shutil.rmtree(self.config.data_dir)

    def logs(self):
        return "\n".join(f"--- {process.log.name}\n{process.log.read_text()}" for process in self.processes)

    def command(self, *arguments, who="lead", **options):
        return signoff(
            *arguments, cwd=self.directory, env={"SIGNOFF_URL": self.url, "SIGNOFF_TOKEN": secret_of(who)}, **options
        )

    def request(self, method, path, who, body=None, headers=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = ({"Authorization": f"Bearer {secret_of(who)}"} if who else {}) | (headers or {})
        return self._http.request(method, self.url + path, body=data, headers=headers)

    def post(self, proposal, who="sales-agent", wait=60):
        return self.request("POST", f"/v1/actions?wait={wait}", who, proposal)

    def propose(self, action_type, who="sales-agent", wait=60, **fields):
        """The outcome. Without an `idempotency_key` it gets a new one."""
        response = self.post({"type": action_type, "idempotency_key": uuid.uuid4().hex} | fields, who, wait)
        assert response.status in (200, 202), response.data
        return response.json()

    def act(self, action, verb, who="lead", **body):
        return self.request("POST", f"/v1/actions/{action['id']}/{verb}", who, body)

    def decide(self, action, decision="approve", who="clerk", **body):
        return self.act(action, "decision", who, **{"decision": decision, "digest": action["digest"]} | body)

    def envelope(self, action, wait=0):
        response = self.request("GET", f"/v1/actions/{action['id']}?wait={wait}", "watcher")
        assert response.status == 200, response.data
        return response.json()

    def settled(self, action):
        return self.envelope(action, wait=60)

    def search(self, query=""):
        return self.request("GET", f"/v1/actions?{query}", "watcher").json()["items"]

    def metric(self, process, name, **labels):
        families = text_string_to_metric_families(
            self._http.request("GET", f"http://{process.metrics}/metrics").data.decode()
        )
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def with_cluster(self, work):
        async def connected():
            async with connect(self.config) as cluster:
                return await work(cluster)

        return asyncio.run(connected())

    def produce(self, topic, value, key=None, partition=0, headers=(), at=None):
        """Unsigned, as anyone who can write to the topic could."""

        async def send(cluster):
            async with cluster.sending() as producer:
                return await producer.send_and_wait(cluster.name(topic), value, key, partition, at, list(headers))

        return self.with_cluster(send)

    def produce_proposal(self, proposal, signed_by="sales-agent", **record):
        value = proposal if isinstance(proposal, bytes) else json.dumps({"agent": signed_by} | proposal).encode()
        signature = sign_proposal(secret_of(signed_by), value)
        return self.produce(Topic.PROPOSED, value, headers=[(AGENT_SIGNATURE, signature)], **record)

    def produce_action(self, action_type, partition, **fields):
        """A new action whose key belongs on that partition."""
        cluster, keys = Cluster(self.config), (uuid.uuid4().hex for _ in itertools.count())
        key = next(key for key in keys if cluster.partition_for(key.encode()) == partition)
        return self.produce_proposal({"type": action_type, "idempotency_key": key} | fields, partition=partition)

    def records(self, topic):
        async def read(cluster):
            partitions = cluster.every_partition(topic)
            async with cluster.reader(await cluster.beginnings(partitions)) as consumer:
                return [
                    record async for batch in read_up_to(consumer, await cluster.ends(partitions)) for record in batch
                ]

        return self.with_cluster(read)

    def dead_letter(self, sent):
        """The one for a record that `produce` sent."""
        place = sent.topic, sent.partition, sent.offset

        def find():
            letters = (DEAD_LETTER.decode(record.value) for record in self.records(Topic.DEAD_LETTER))
            return next((each for each in letters if (each.topic, each.partition, each.offset) == place), None)

        return eventually(find)


def events(envelope):
    return [entry["event"] for entry in envelope["history"]]
