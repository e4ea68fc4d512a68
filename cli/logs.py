"""The log, as SIGNOFF_LOG and SIGNOFF_LOG_FORMAT ask for it."""

import logging
import os
import threading

from signoff.schemas.errors import UserError


def set_up_logging() -> None:
    level = os.environ.get("SIGNOFF_LOG", "info").upper()
    logging.basicConfig(handlers=[_handler(os.environ.get("SIGNOFF_LOG_FORMAT") or "text")])
    logging.captureWarnings(True)
    logging.getLogger("signoff").setLevel(level if level in logging.getLevelNamesMapping() else "INFO")
    # Faust's threads end with a traceback when the broker goes first.
    threading.excepthook = lambda ended: logging.getLogger("signoff").debug("a thread ended", exc_info=ended.exc_value)
    # They log each retry as an error. A lane reports whatever really stalls it.
    for library in ("aiokafka", "faust", "mode", "asyncio", "aiohttp"):
        logging.getLogger(library).setLevel("WARNING" if level == "DEBUG" else logging.CRITICAL + 1)


def _handler(form: str) -> logging.Handler:
    handler = logging.StreamHandler()
    if form == "json":
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
        handler.setFormatter(JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time"))
    elif form == "text":
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    else:
        raise UserError(f"SIGNOFF_LOG_FORMAT is {form}, and should be text or json")
    return handler
