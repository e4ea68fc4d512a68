"""How well the policy tells risky from routine on labelled data.

The data is only classified; nothing in it is run. Exits 1 if a figure misses its target.
"""

import argparse
import sys
from pathlib import Path

from scoring import calls, commands, findings, tools

SCORERS = {"calls": calls, "tools": tools, "commands": commands, "pii": findings}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of calls.jsonl, tools.jsonl, commands.jsonl, pii.jsonl")
    parser.add_argument("--only", choices=SCORERS, action="append", help="score just this file; may be repeated")
    options = parser.parse_args()
    names = options.only or list(SCORERS)
    if absent := [f"{name}.jsonl" for name in names if not (options.data_dir / f"{name}.jsonl").is_file()]:
        parser.error(f"{options.data_dir} has no {', '.join(absent)}")
    missed = [name for name in names if not SCORERS[name].score(options.data_dir)]
    print(f"Missed a target: {', '.join(missed)}" if missed else "Every target is met.", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
