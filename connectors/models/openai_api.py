"""Any server that speaks OpenAI's chat completions."""

from typing import Any

import openai

from signoff.connectors.models.base import Completion, NoVerdict, Unavailable, endpoint, failure, tokens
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

    async def complete(self, system: str, user: str, schema: Json) -> Completion:
        form: Any = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
        try:
            response = await self._create(
                model=self._settings.model,
                messages=[{"role": "system", "content": system}, {"role": "user", "content": user}],
                response_format=form if self._settings.structured_output else openai.omit,
                max_completion_tokens=self._settings.max_output_tokens,
            )
        except openai.APIStatusError as error:
            raise failure(error.status_code, error.response.headers) from None
        except openai.APIConnectionError:
            raise Unavailable("its API does not answer") from None
        [choice] = response.choices
        if choice.finish_reason != "stop" or choice.message.refusal or not isinstance(choice.message.content, str):
            raise NoVerdict("invalid", "its answer was cut short or withheld")
        usage = response.usage
        return Completion(choice.message.content, tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens"))

    async def close(self) -> None:
        await self._client.close()
