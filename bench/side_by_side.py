"""Our doors, a peer and an earlier release in turn, since the machine's speed drifts.

It prints each run's figures as they come, and after every round the medians so far, with their ratios.
"""

import argparse
import collections
import json
import shlex
import statistics
import subprocess
import sys
import time
import traceback
from pathlib import Path

import dev
import http_door
import throughput
import waiting_callers
from harness import program, report, require, scratch

from support.processes import running_broker

# Each run's script, its options, and a guess at its rate. That sizes the first round; later ones go by the last rate.
# They share a broker in this order, so the 32 partitions burden no other run.
RUNS = {
    "kafka": (throughput, "--rates 20 1000 --seconds {seconds}", 6000),
    "release kafka": (throughput, "--rates 1000 --seconds {seconds} --warm-up 1000 --release {release}", 4000),
    "calls": (throughput, "--rates --warm-up 1000 --calls {calls}", 3500),
    "http": (http_door, "--seconds {seconds}", 2200),
    "client": (waiting_callers, "--warm-up 200", 600),
    "release client": (waiting_callers, "--warm-up 200 --release {release}", 130),
    "32 partitions": (throughput, "--rates --warm-up 1000 --partitions 32", 3000),
    "dev": (dev, "--seconds 0", 1800),
}
# Each row's figure, the run that gives it, and the run that it is compared with.
ROWS = {
    "kafka": ("actions_per_s", "kafka", "peer"),
    "calls": ("actions_per_s", "calls", "peer"),
    "http": ("actions_per_s", "http", "peer"),
    "dev": ("actions_per_s", "dev", "peer"),
    "p50": ("p50_ms", "kafka", "peer"),
    "p50-http": ("p50_ms", "http", "peer"),
    "client": ("actions_per_s", "client", "release client"),
    "p99": ("p99_ms_at_1000", "kafka", "release kafka"),
    "partitions": ("actions_per_s", "32 partitions", "kafka"),
}
VARIANTS = {"default": [], "separate": ["--separate"], "no-fsync": ["--no-fsync"]}
DOORS = {"Kafka in": "kafka", "HTTP in and out": "http", "signoff dev, HTTP target": "dev"}


class Sitting:
    def __init__(self, options):
        self._options, self._began, self.failed = options, time.monotonic(), []
        self._results = collections.defaultdict(list)  # by variant and run
        self._wanted = {run for row in options.rows for run in ROWS[row][1:]}

    def round(self, variant):
        """The peer has no variants, and `signoff dev` brings its own broker and roles."""
        if variant == "default" and "peer" in self._wanted:
            self._take(variant, "peer", self._peer)
        if variant == "default" and "dev" in self._wanted:
            self._take(variant, "dev", self._ours, variant, "dev", None)
        if runs := [run for run in RUNS if run in self._wanted - {"dev"}]:
            with scratch() as folder, running_broker(folder, fsync=variant != "no-fsync") as bootstrap:
                for run in runs:
                    self._take(variant, run, self._ours, variant, run, bootstrap)
        self.report(variant)

    def figures(self, variant, run, figure):
        results = self._results["default" if run == "peer" else variant, run]
        return [each[figure] for each in results if figure in each]

    def report(self, variant):
        for row in self._options.rows:
            figure, run, other = ROWS[row]
            ours, theirs = self.figures(variant, run, figure), self.figures(variant, other, figure)
            if ours and theirs:
                median, their_median = statistics.median(ours), statistics.median(theirs)
                ratio = {"ratio": round(median / their_median, 2), "to": other}
                medians = {figure: median, "theirs": their_median, "runs": ours, "their_runs": theirs}
                report("row", row=row, variant=variant, **ratio, **medians)

    def _take(self, variant, run, measure, *arguments):
        print(f"== {time.monotonic() - self._began:.0f} s: {run}, {variant}", file=sys.stderr, flush=True)
        try:
            self._results[variant, run].append(measure(*arguments))
        except (Exception, SystemExit):  # the other runs are still worth having
            traceback.print_exc()
            self.failed.append(f"{run} ({variant})")

    def _peer(self):
        printed = subprocess.run(shlex.split(self._options.peer), stdout=subprocess.PIPE, text=True, check=True).stdout
        report("peer", **(figures := json.loads(printed.splitlines()[-1])))
        return figures | {"actions_per_s": round(figures["actions_per_s"])}

    def _ours(self, variant, run, bootstrap):
        script, line, guess = RUNS[run]
        *_, rate = guess, *self.figures("default", run, "actions_per_s"), *self.figures(variant, run, "actions_per_s")
        words = [word.format(**vars(self._options)) for word in line.split()] + VARIANTS[variant]
        options = script.parser().parse_args([*words, f"--actions={max(100, rate * self._options.seconds)}"])
        options.bootstrap = bootstrap
        figures = script.run(options)
        if "p50_p99_ms_at_20" in figures:
            figures["p50_ms"] = figures["p50_p99_ms_at_20"][0]
        if "p50_p99_ms_at_1000" in figures:
            figures["p99_ms_at_1000"] = figures["p50_p99_ms_at_1000"][1]
        return figures


def draw(rates, latencies, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 2, figsize=(10, 2.6), width_ratios=(3, 2), layout="constrained")
    titles = "Actions a second\n(more is better)", "Submission to call, p50 in ms\n(less is better)"
    for panel, runs, title in zip(panels, (rates, latencies), titles, strict=True):
        medians = [statistics.median(each) for each in runs.values()]
        bars = panel.barh(list(runs), medians, color=["#2563eb" if name in DOORS else "#9ca3af" for name in runs])
        panel.bar_label(bars, [f"{median:,g}" for median in medians], padding=3)
        panel.set_title(title, fontsize=10, loc="left")
        panel.invert_yaxis()
        panel.set_xticks([])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.margins(x=0.12)
    figure.savefig(path, dpi=110)


def chart(sitting, path):
    bars = {name.title(): "peer" for name in sitting.figures("default", "peer", "peer")} | DOORS
    rates, latencies = (
        {name: found for name, run in bars.items() if (found := sitting.figures("default", run, figure))}
        for figure in ("actions_per_s", "p50_ms")
    )
    draw(rates, latencies, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", nargs="?", help="a command that prints a JSON line with peer, actions_per_s and p50_ms")
    parser.add_argument("--release", type=program, help="an earlier release's `signoff`, with its `python` beside it")
    parser.add_argument("--calls", type=Path, help="JSON Lines of real tool calls")
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="without it, all that the arguments allow")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--variants", nargs="+", choices=list(VARIANTS)[1:], default=[], help="to run as well")
    parser.add_argument("--variant-rounds", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=10, help="about how long each timed part of ours lasts")
    parser.add_argument("--chart", type=Path, help="the picture to write")
    options = parser.parse_args()
    lacking = {name for name in ("peer", "release", "calls") if not getattr(options, name)}
    lacks = {row: lacking & {run.split()[0] for run in runs} for row, (_, *runs) in ROWS.items()}
    options.rows = options.rows or [row for row in ROWS if not lacks[row]]
    for row in options.rows:
        require(not lacks[row], f"row {row} needs {' and '.join(sorted(lacks[row]))}; see --help")
    sitting = Sitting(options)
    for number in range(max(options.rounds, options.variant_rounds)):
        for variant in ["default"] * (number < options.rounds) + options.variants * (number < options.variant_rounds):
            sitting.round(variant)
    print("== the medians of the whole sitting", file=sys.stderr, flush=True)
    for variant in ["default", *options.variants]:
        sitting.report(variant)
    if options.chart:
        chart(sitting, options.chart)
    require(not sitting.failed, f"Failed: {', '.join(sitting.failed)}")


if __name__ == "__main__":
    main()
