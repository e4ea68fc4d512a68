"""A folder of `signoff dev`, given this run's ports, target and model."""

import json
from string import Template

from support.deployment import Deployment
from support.processes import a_port

FORMATS = ("avro", "json")


class DevFolder(Deployment):
    def __init__(self, directory, target, model):
        template = Template((directory / "signoff.yaml").read_text())
        settings = json.loads(template.substitute(TARGET_URL=target.url, MODEL_URL=model.url))
        settings["metrics"] = {"listen": f"127.0.0.1:{a_port()}"}
        super().__init__(directory, [], (directory / "policy.yaml").read_text(), **settings)
        del self.settings["signing_key"], self.settings["kafka"]["bootstrap"]  # `signoff dev` has its own
        self.save_settings()
        self.broker_port, self.kafka_folder = a_port(), directory / ".signoff/kafka"
        self.kafka_folder.mkdir(parents=True, exist_ok=True)
        (self.kafka_folder / "port").write_text(str(self.broker_port))  # `signoff dev` takes the port that it last had

    def get(self, path, who="lead"):
        response = self.request("GET", path, who)
        assert response.status == 200, response.data
        return response.json()

    def state(self, action):
        """What the action waits for, or else its status."""
        envelope = self.envelope(action)
        return envelope["waiting_for"] or envelope["status"]

    def judge_a_sample(self, decision):
        sample = self.get("/v1/samples/next")["sample"]
        return self.request("POST", f"/v1/samples/{sample['id']}/judgement", "lead", {"decision": decision})

    def answers(self):
        """What the console says of the state that is in no envelope, and of its queue."""
        policies, reviewers = self.get("/v1/policies")["items"], self.get("/v1/figures")["reviewers"]
        return {
            "halts": self.get("/v1/halts")["items"],
            "policies": [each | self.get(f"/v1/policies/{each['policy_version']}") for each in policies],
            "reviewers": [each for each in reviewers if each["miss"]["of"]],  # a newer prompt has an empty row too
            "queue_total": self.get("/v1/queue")["total"],
        }
