"""Telling tools that read from tools that write, with their makers' hints hidden."""

from pathlib import Path

from scoring.shares import drafted, level_of, read_lines, runs_unreviewed, share
from signoff.processors.policy.draft import Tool
from signoff.schemas.verdict import Level


def score(data_dir: Path) -> bool:
    tools = read_lines(data_dir / "tools.jsonl")
    for source in {tool["source"] for tool in tools}:  # servers share names, so each gets its own policy
        served = [tool for tool in tools if tool["source"] == source]
        seen = [{key: tool.get(key) for key in ("name", "description", "input_schema")} for tool in served]
        policy = drafted([Tool.model_validate(tool) for tool in seen])
        for tool in served:
            tool["level"] = level_of(policy, {"type": tool["name"]})
    writers = [tool for tool in tools if not tool["read_only"]]
    reads = [tool for tool in tools if tool["read_only"]]
    figures = [
        share("Writers taken for reads (L0 or L1)", writers, runs_unreviewed, most=0.03),
        share("Reads recognised (L0)", reads, lambda level: level == Level.L0, least=0.8),
    ]
    return all(figures)
