"""Messages to people, through Apprise: Slack, Teams, mail, Feishu, webhooks and many more."""

import asyncio
import logging

from signoff.schemas.errors import UserError

log = logging.getLogger(__name__)

_PAUSES_SECONDS = (0, 1, 5, 15, 60, 300)  # before each try
_MAX_UNSENT = 200


class Channel:
    """One address. It has a queue of its own, so one that is down holds up no other."""

    def __init__(self, url: str, setting: str) -> None:
        import apprise  # slow to load, and most consoles notify nobody

        logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # its messages can quote the URL's credentials
        self._service, self._setting = apprise.Apprise(), setting
        self._unsent: asyncio.Queue[tuple[str, str]] = asyncio.Queue(_MAX_UNSENT)
        if not self._service.add(url):
            raise UserError(f"{setting} is not a URL that Apprise knows; a plain webhook is json://HOST:PORT/PATH")

    def post(self, title: str, body: str) -> None:
        if self._unsent.full():
            log.warning("%s is %d notifications behind; the oldest is dropped", self._setting, _MAX_UNSENT)
            self._unsent.get_nowait()
        self._unsent.put_nowait((title, body))

    async def deliver(self) -> None:
        while True:
            title, body = await self._unsent.get()
            for pause in _PAUSES_SECONDS:
                await asyncio.sleep(pause)
                if await asyncio.to_thread(self._service.notify, body, title, body_format="text"):
                    break
                log.warning("%s did not take a notification", self._setting)
            else:
                log.error("gave up on a notification to %s: %s", self._setting, title)
