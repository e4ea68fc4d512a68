"""Anthropic's Messages API."""

from typing import Any

import anthropic

from signoff.connectors.models.base import Completion, NoVerdict, Unavailable, endpoint, failure, out_of_tokens, tokens
from signoff.schemas.reviewer import ReviewerConfig
from signoff.schemas.strict_json import Json


class Client:
    def __init__(self, settings: ReviewerConfig) -> None:
        self._settings = settings
        with endpoint(settings, "https://api.anthropic.com") as (url, key):
            self._client = anthropic.AsyncAnthropic(
                api_key=key,
                base_url=url.rstrip("/").removesuffix("/v1"),  # the SDK adds it
                max_retries=0,
                timeout=settings.timeout / 1000,
                http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
            )
        self._create = self._client.messages.create  # loads its modules now, and not during a review

    async def complete(self, system: str, user: str, schema: Json) -> Completion:
        output: Any = {"effort": self._settings.effort} if self._settings.effort else {}
        if self._settings.structured_output:
            output["format"] = {"type": "json_schema", "schema": schema}
        try:
            response = await self._create(
                model=self._settings.model,
                system=system,
                messages=[{"role": "user", "content": user}],
                output_config=output or anthropic.omit,
                max_tokens=self._settings.max_output_tokens,
            )
        except anthropic.APIStatusError as error:
            raise failure(error.status_code, error.response.headers, error.response.text, self._settings) from None
        except anthropic.APIConnectionError:
            raise Unavailable("its API does not answer") from None
        if response.stop_reason == "max_tokens":
            raise out_of_tokens(self._settings)
        if response.stop_reason != "end_turn":
            raise NoVerdict("invalid", "its answer was cut short or withheld")
        read = tokens(response.usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        text = "".join(block.text for block in response.content if block.type == "text")
        return Completion(text, read, tokens(response.usage, "output_tokens"))

    async def close(self) -> None:
        await self._client.close()
