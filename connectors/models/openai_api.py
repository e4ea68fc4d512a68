"""Any server that speaks OpenAI's chat completions."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from signoff.connectors.models.base import Completion, NoVerdict, Unavailable, endpoint, failure, out_of_tokens, tokens
from signoff.schemas.reviewer import ReviewerConfig
from signoff.schemas.strict_json import Json


class Client:
    def __init__(self, settings: ReviewerConfig) -> None:
        self._settings = settings
        with endpoint(settings, "https://api.openai.com/v1") as (url, key):
            self._client = openai.AsyncOpenAI(
                api_key=key,
                base_url=url,
                max_retries=0,
                timeout=settings.timeout / 1000,
                http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
            )
        self._create = self._client.chat.completions.create  # loads its modules now, and not during a review
        self._takes_max_tokens = settings.url is not None

    async def complete(self, system: str, user: str, schema: Json) -> Completion:
        try:
            response = await self._request(system, user, schema)
        except openai.APIStatusError as error:
            raise failure(error.status_code, error.response.headers, error.response.text, self._settings) from None
        except openai.APIConnectionError:
            raise Unavailable("its API does not answer") from None
        [choice] = response.choices
        if choice.finish_reason == "length":
            raise out_of_tokens(self._settings)
        if choice.finish_reason != "stop" or choice.message.refusal or not isinstance(choice.message.content, str):
            raise NoVerdict("invalid", "its answer was cut short or withheld")
        usage = response.usage
        return Completion(choice.message.content, tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens"))

    async def _request(self, system: str, user: str, schema: Json) -> ChatCompletion:
        """The limit has two names. Ollama reads only `max_tokens`, which OpenAI's reasoning models refuse.

        So a server at a `url` gets both, until it refuses that one and answers without it.
        """
        settings = self._settings
        form: Any = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
        messages: Any = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        create: Callable[..., Awaitable[ChatCompletion]] = partial(
            self._create,
            model=settings.model,
            messages=messages,
            response_format=form if settings.structured_output else openai.omit,
            reasoning_effort=settings.effort or openai.omit,
            max_completion_tokens=settings.max_output_tokens,
        )
        if self._takes_max_tokens:
            try:
                return await create(max_tokens=settings.max_output_tokens)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if "max_tokens" not in error.response.text:
                    raise
        response = await create()
        self._takes_max_tokens = False
        return response

    async def close(self) -> None:
        await self._client.close()
