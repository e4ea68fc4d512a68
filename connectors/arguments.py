"""An action's `args`, for connectors that run nothing else."""

from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from signoff.connectors.base import Action, Unfit
from signoff.schemas.strict_json import Json
from signoff.schemas.yaml_loader import did_you_mean


class Arguments(BaseModel):
    # People approve what they see, so an argument that would be ignored is refused.
    model_config = ConfigDict(extra="forbid", strict=True)


Shape = TypeVar("Shape", bound=Arguments)


def args_of(action: Action) -> Json:
    if action.content.get("diff"):
        raise Unfit("this connector applies no diff; put what it should do in args")
    args: Json = action.content.get("args", {})
    return args


def parse(args: Json, shape: type[Shape]) -> Shape:
    try:
        return shape.model_validate({name: value for name, value in args.items() if value is not None})
    except ValidationError as error:
        problem = max(error.errors(include_input=False), key=lambda each: each["type"] == "extra_forbidden")
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        raise Unfit(f"args.{name[:100]} is not supported. {did_you_mean(name, shape.model_fields)}".strip())
    raise Unfit(f"args.{name}: {problem['msg'].removeprefix('Value error, ').removeprefix('Input ')}")
