"""Language models, through their makers' SDKs. These neither retry nor wait: the caller has one limiter for that."""

from importlib import import_module

from signoff.connectors.models.base import Completion, Model, NoVerdict, Unavailable
from signoff.schemas.errors import UserError
from signoff.schemas.reviewer import ReviewerConfig

__all__ = ["Completion", "Model", "NoVerdict", "Unavailable", "open_model"]


def open_model(settings: ReviewerConfig) -> Model:
    try:
        module = import_module(f"{__name__}.{settings.api}_api")
    except ModuleNotFoundError as error:
        raise UserError(f"the reviewer needs the package {error.name}: pip install '.[{settings.api}]'") from None
    model: Model = module.Client(settings)
    return model
