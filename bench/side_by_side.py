"""Our doors and a peer in turn, since the machine's speed drifts. It prints the medians, and can draw them."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

from harness import report

OURS = {
    "Kafka in": "throughput.py",
    "HTTP in and out": "http_door.py",
    "signoff dev, HTTP target": "dev.py",
}


def figures_of(command):
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(printed, end="", file=sys.stderr, flush=True)
    return json.loads(printed.splitlines()[-1])


def draw(rates, latencies, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 2, figsize=(10, 2.6), width_ratios=(3, 2), layout="constrained")
    titles = "Actions a second\n(more is better)", "Submission to call, p50 in ms\n(less is better)"
    for panel, runs, title in zip(panels, (rates, latencies), titles, strict=True):
        medians = [statistics.median(each) for each in runs.values()]
        bars = panel.barh(list(runs), medians, color=["#2563eb" if name in OURS else "#9ca3af" for name in runs])
        panel.bar_label(bars, [f"{median:,g}" for median in medians], padding=3)
        panel.set_title(title, fontsize=10, loc="left")
        panel.invert_yaxis()
        panel.set_xticks([])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.margins(x=0.12)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="a command that prints a JSON line with peer, actions_per_s and p50_ms")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="the picture to write")
    options, rates, latencies = parser.parse_args(), {}, {}
    for _ in range(options.rounds):
        peer = figures_of(shlex.split(options.peer))
        rates.setdefault(peer_name := peer["peer"].title(), []).append(round(peer["actions_per_s"]))
        latencies.setdefault(peer_name, []).append(peer["p50_ms"])
        for name, script in OURS.items():
            ours = figures_of([sys.executable, Path(__file__).with_name(script)])
            rates.setdefault(name, []).append(ours["actions_per_s"])
            if "p50_p99_ms_at_20" in ours:
                latencies.setdefault(name, []).append(ours["p50_p99_ms_at_20"][0])
    for name, runs in rates.items():
        ratio = statistics.median(runs) / statistics.median(rates[peer_name])
        report(name, actions_per_s=runs, times_the_peer=round(ratio, 2), p50_ms=latencies.get(name))
    if options.chart:
        draw(rates, latencies, options.chart)


if __name__ == "__main__":
    main()
