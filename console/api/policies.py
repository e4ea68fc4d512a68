"""Publishing a policy to every worker, and reading the versions that have been in use."""

from typing import Annotated

from aiohttp import web
from pydantic import Field

from signoff.console.api.routing import Call, Input, endpoint, reply
from signoff.console.auth.access import OPERATORS, PEOPLE
from signoff.console.errors import Problem
from signoff.schemas.control_records import POLICY, POLICY_FILE, PolicyText, archive_key
from signoff.schemas.strict_json import Json
from signoff.schemas.times import iso_time


class NewPolicy(Input):
    text: str
    name: Annotated[str, Field(max_length=200)] = "policy.yaml"


@endpoint("POST", "/v1/policies", OPERATORS)
async def publish_policy(call: Call, body: NewPolicy) -> web.Response:
    """Change the policy of every worker. One that does not load is refused, and the old one stays."""
    await call.console.control.refresh()
    policy = await call.console.control.publish_policy(body.text, body.name, call.principal.name)
    return reply({"policy_version": policy.version})


@endpoint("GET", "/v1/policies", PEOPLE)
async def list_policies(call: Call) -> web.Response:
    """`{items}`: every version that has been in use, oldest first."""
    settings = call.console.control.snapshot.settings
    published = settings.get(POLICY)
    current = published.policy_version if isinstance(published, PolicyText) else None
    versions = [
        text for key, text in settings.items() if isinstance(text, PolicyText) and key not in (POLICY, POLICY_FILE)
    ]
    return reply({"items": [_summary(text) | {"published": text.policy_version == current} for text in versions]})


@endpoint("GET", "/v1/policies/{id}", PEOPLE)
async def show_policy(call: Call) -> web.Response:
    """The text of the version that an envelope's `policy_version` names."""
    text = call.console.control.snapshot.get(archive_key(call.id), PolicyText)
    if text is None:
        raise Problem(404, "no policy has this version")
    return reply(_summary(text) | {"text": text.text})


def _summary(text: PolicyText) -> Json:
    return {"policy_version": text.policy_version, "name": text.name, "by": text.by, "at": iso_time(text.at)}
