"""aiokafka logs each retry as an error, so the libraries are heard only at SIGNOFF_LOG=debug."""

import os
import subprocess
import sys

import pytest

LOG_BOTH = """
import logging
from signoff.cli.logs import set_up_logging
set_up_logging()
logging.getLogger("aiokafka.producer.sender").error("theirs")
logging.getLogger("signoff.streams").info("ours")
"""


@pytest.mark.parametrize(("level", "printed"), [("info", ["INFO ours"]), ("debug", ["ERROR theirs", "INFO ours"])])
def test_a_librarys_error_is_printed_only_when_debugging(level, printed):
    environment = os.environ | {"SIGNOFF_LOG": level, "SIGNOFF_LOG_FORMAT": "text"}
    done = subprocess.run([sys.executable, "-c", LOG_BOTH], env=environment, capture_output=True, text=True)
    assert [line.partition(" ")[2] for line in done.stderr.splitlines()] == printed
