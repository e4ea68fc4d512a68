"""Prints one JSON line, and exits 1 if a promise was broken. Progress goes to standard error."""

import argparse
import asyncio
import gc
import json
import logging
import resource
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.faults import LAYOUTS
from chaos.mutants import GUARDS
from chaos.report import report
from chaos.run import Run

parser = argparse.ArgumentParser("chaos", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
parser.add_argument("--seed", type=int, default=1, help="decides each action's story, and whom each fault strikes")
parser.add_argument("--actions", type=int, default=20_000, help="at least this many")
parser.add_argument("--faults", type=int, default=9, help="exactly this many")
parser.add_argument(
    "--roles",
    nargs="+",
    choices=LAYOUTS,
    default=["combined", "separate"],
    help="whether gate and executor share a process; with several layouts, each takes its share of the faults in turn",
)
parser.add_argument("--apart", action="store_true", help="strike one process at a time, in place of up to five")
parser.add_argument("--single-node", action="store_true", help="use the embedded broker, and kill it in every round")
parser.add_argument("--max-in-flight", type=int, default=64, help="of each connector")
parser.add_argument("--without", choices=GUARDS, help="take this guard out of the workers; the run should then fail")
parser.add_argument("--rolling-restart", action=argparse.BooleanOptionalAction, default=True, help="before the faults")
parser.add_argument("--patience", type=int, default=120, help="seconds without progress before the run gives up")
parser.add_argument("--keep", action="store_true", help="keep the logs and data of a run that passes too")
options = parser.parse_args()

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the workers are ended too
gc.set_threshold(200_000)  # a long collection would keep the targets from answering
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # each call under way has a connection
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files % 2**63, 10_240), most_files))
directory = Path(tempfile.mkdtemp(prefix="signoff-chaos-"))
print(f"logs and data: {directory}", file=sys.stderr)
run = Run(options, directory)
asyncio.run(run.go())
figures = report(run)
print(json.dumps(figures))
if not (options.keep or figures["broken"]):
    shutil.rmtree(directory)
sys.exit(bool(figures["broken"]))
