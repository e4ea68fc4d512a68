"""The person's latest prompt in a Claude Code session.

`UserPromptSubmit` also fires for timers and for the reports of background tasks, and seldom says which it is. The
transcript does say, but only later, and a session may have none. So a prompt must pass both checks: one of its text
when it is submitted, and one of the transcript before its first use.
"""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

from signoff import hook_notes as notes
from signoff.guard import MAX_GOAL_CHARACTERS, Json

_TIMERS = ("CronCreate", "ScheduleWakeup")
_RELAYED = r"(?m)^[ \t]*<([\w-]+-(notification|message|event)|channel|tick)[\s>]"
_TRANSCRIPT_LAG_SECONDS = 1


def note_timer(event: Json) -> None:
    """A timer's prompt comes back word for word, and perhaps in another session."""
    if event["tool_name"] in _TIMERS and isinstance(prompt := event["tool_input"].get("prompt"), str):
        notes.write(True, "timer", prompt.strip())


def note_prompt(event: Json) -> None:
    prompt, transcript = event["prompt"], event.get("transcript_path") or ""
    if event.get("source", "user") not in ("user", "sdk") or event.get("agent_id"):
        return
    if re.search(_RELAYED, prompt) or notes.read("timer", prompt.strip()):
        return
    goal_of(event["session_id"])  # the prompt before this one is checked first, since this one may fail its check
    unchecked = {"text": prompt[:MAX_GOAL_CHARACTERS], "id": event.get("prompt_id"), "at": time.time()}
    offset = Path(transcript).stat().st_size if Path(transcript).is_file() else 0
    unchecked |= {"transcript": transcript, "offset": offset}
    notes.write(unchecked, event["session_id"], "unchecked", "prompt")


def goal_of(session: str) -> str | None:
    if prompt := notes.read(session, "unchecked", "prompt"):
        if _transcript_row(prompt).get("promptSource") != "system":
            notes.write(prompt["text"], session)
        notes.remove(session, "unchecked", "prompt")
    goal: str | None = notes.read(session)
    return goal


def _transcript_row(prompt: Json) -> Json:
    """Empty if there is none. A model seldom answers so fast that this has to wait."""
    while prompt["id"] and prompt["transcript"]:
        with suppress(FileNotFoundError), Path(prompt["transcript"]).open("rb") as transcript:
            transcript.seek(prompt["offset"])
            for line in transcript:
                with suppress(ValueError):  # half a line
                    row: Json = json.loads(line) if prompt["id"].encode() in line else {}
                    if row.get("type") == "user" and row.get("promptId") == prompt["id"]:
                        return row
        if not 0 <= time.time() - prompt["at"] < _TRANSCRIPT_LAG_SECONDS:
            break
        time.sleep(0.02)
    return {}
