"""Doctor's findings when nothing that it checks is there."""

import re

from support.deployment import Deployment
from support.processes import a_port


def test_doctor_reports_every_mistake_in_one_run(tmp_path):
    connectors = {
        "closed": {"kind": "http", "actions": ["a"], "url": f"http://127.0.0.1:{a_port()}/x?key=made-up-secret"},
        "unset": {"kind": "http", "actions": ["b"], "url": "{env.NOT_SET_ANYWHERE}"},
    }
    policy = "rules: []\ntests: [{proposal: {type: a}, expect: L0}]"
    away = {"url": f"http://127.0.0.1:{a_port()}"}
    settings = {"people": {"me": {"token": "short"}}, "reviewer": away | {"model": "m"}}
    site = Deployment(tmp_path, f"127.0.0.1:{a_port()}", policy, connectors, {"registry": away}, **settings)
    done = site.command("doctor")
    for line in (
        r"warning +keys +people.me.token is short",
        r" +nobody has the role approver",
        r"failed +broker +cannot reach Kafka",
        r"failed +policy .* fails its own tests",
        r"failed +target +closed: cannot connect to 127.0.0.1:",
        r"failed +target +unset: .*NOT_SET_ANYWHERE",
        r"failed +model +m: its API does not answer",
        r"failed +registry .* correct kafka.registry",
    ):
        assert re.search(f"^{line}", done.stdout, re.MULTILINE), done.stdout + done.stderr
    assert done.returncode == 1 and "made-up-secret" not in done.stdout
