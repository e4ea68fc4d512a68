"""The agents of `waiting_callers`, in a process of their own. They use only what every release's `Client` has."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import job
import urllib3

from signoff import Client


def call(url, keys, approver, threads, warm_up, actions):
    """Prints the ids of what ran after each phase, and waits for a line before the next."""
    clients = {agent: Client(url, key) for agent, key in keys.items()}
    person = urllib3.PoolManager(maxsize=threads, headers={"Authorization": f"Bearer {approver}"})

    def propose(proposal):
        client = clients[proposal["agent"]]
        outcome = client.propose(proposal["type"], **{name: proposal[name] for name in proposal.keys() - {"type"}})
        if outcome.status == "pending_approval":
            vote = {"decision": "approve", "digest": outcome.digest}
            if (answer := person.request("POST", f"{url}/v1/actions/{outcome.id}/decision", json=vote)).status >= 300:
                raise SystemExit(f"an approval was refused: {answer.data}")
            outcome = client.wait(outcome.id, 60)
        if outcome.status != "executed":
            raise SystemExit(f"an action did not run: {outcome}")
        return outcome.id

    warm = [job.traffic("warm", number) for number in range(warm_up)]
    full = [job.traffic("full", number) for number in range(actions)]
    with ThreadPoolExecutor(threads) as pool:
        for proposals in (warm, full, full[:32]):  # finished actions must not run again
            print(json.dumps(list(pool.map(propose, proposals))), flush=True)
            sys.stdin.readline()
