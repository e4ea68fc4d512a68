"""How well the policy tells risky from routine on labelled data.

The data is only classified; nothing in it is run. Exits 1 if a figure misses its target.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from scoring import calls, coding, commands, findings, levels, tools

SCORERS = {"calls": calls, "tools": tools, "commands": commands, "pii": findings, "coding-runs": coding}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help=f"the folder of {', '.join(f'{name}.jsonl' for name in SCORERS)}")
    parser.add_argument("--levels", type=Path, metavar="FILE", help="also check these proposals against their levels")
    parser.add_argument(
        "--sources", type=Path, nargs="+", metavar="FOLDER", help="also score source files from these packages"
    )
    parser.add_argument("--files", type=int, default=3000, help="how many source files to draw (default: 3000)")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument(
        "--only", choices=[*SCORERS, "levels", "sources"], action="append", help="score just this; may be repeated"
    )
    options = parser.parse_args()
    scorers = {name: partial(scorer.score, options.data_dir) for name, scorer in SCORERS.items()}
    if options.levels:
        scorers["levels"] = partial(levels.score, options.levels)
    if options.sources:
        scorers["sources"] = partial(coding.score_files, options.sources, options.files, options.seed)
    names = options.only or list(scorers)
    if unset := [name for name in names if name not in scorers]:
        parser.error(f"--only {unset[0]} needs --{unset[0]}")
    needed = [options.data_dir / f"{name}.jsonl" for name in names if name in SCORERS]
    if absent := [path for path in (*needed, options.levels, *(options.sources or ())) if path and not path.exists()]:
        parser.error(f"there is no {', '.join(map(str, absent))}")
    missed = [name for name in names if not scorers[name]()]
    print(f"Missed a target: {', '.join(missed)}" if missed else "Every target is met.", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
