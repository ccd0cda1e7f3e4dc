#!/usr/bin/env python3
"""Times tc against itself, in turns: with other thread counts, and under budgets."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from compare import HERE, WORKLOADS

# A workload, the steps of each turn, and the sets of flags to compare with its plain run.
TRIALS = [
    ("gpt_short", 3, [["--threads", "1"], ["--threads", "8"], ["--budget", "512MiB", "--offload", "."]]),
    ("resnet18", 5, [["--threads", "1"], ["--threads", "8"], ["--budget", "60%"], ["--budget", "70%"]]),
    ("dual_encoder", 4, [["--budget", "60%"], ["--budget", "118MiB"]]),
]


def train(tc: str, name: str, steps: int, flags: list[str]) -> dict[str, Any] | None:
    """Returns run.json, or None if tc refuses."""
    program, consts = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as out:
        file = HERE / "workloads" / f"{program}.tl"
        command = [tc, "run", str(file), "--target", "cpu", "--steps", str(steps), "--out", out, *flags]
        command += [f"--set={key}={value}" for key, value in consts.items()]
        if subprocess.run(command, capture_output=True, check=False).returncode:
            return None
        return dict(json.loads((Path(out) / "run.json").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tc", default="./tc", help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each")
    args = parser.parse_args()
    print(f"Step time over that of a plain run on {os.cpu_count()} cores.\n")
    print("| Workload | Flags | Measured (least to most) | Planned |\n|---|---|---|---|")
    for name, steps, variants in TRIALS:
        turns = [[train(args.tc, name, steps, flags) for flags in [[], *variants]] for _ in range(args.rounds)]
        for i, flags in enumerate(variants, 1):
            pairs = [(run, plain) for turn in turns if (run := turn[i]) and (plain := turn[0])]
            ratios = [run["step_ms"] / plain["step_ms"] for run, plain in pairs]
            measured = "refused"
            if ratios:
                measured = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            planned = f"{1 + pairs[0][0]['recompute']:.2f}" if pairs and "--budget" in flags else ""
            print(f"| `{name}` | `{' '.join(flags)}` | {measured} | {planned} |", flush=True)


if __name__ == "__main__":
    main()
