#!/usr/bin/env python3
"""Times steps on stored weights against those on f32 ones, in turns."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import HERE

SMALL_LLAMA = ["layers=4", "width=1024", "inner=3584", "heads=8", "kv_heads=2", "vocab=8192", "batch=1", "context=512"]

# A title, a program, its consts, the steps of each turn, and the const that has the format.
TRIALS = [
    ("LoRA, 512 rows", "llama", SMALL_LLAMA, 6, "frozen"),
    ("One token", "sampler", [], 60, "format"),
]
FORMATS = ["f32", "bf16", "int8", "nf4"]


def step_ms(tc: str, program: str, consts: list[str], steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [tc, "run", str(HERE / "workloads" / f"{program}.tl"), "--target=cpu", "--save=trained"]
        command += [f"--steps={steps}", f"--out={out}", *(f"--set={const}" for const in consts)]
        subprocess.run(command, capture_output=True, check=True)
        return float(json.loads((Path(out) / "run.json").read_text())["step_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tc", default="./tc", help="the binary")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each")
    args = parser.parse_args()
    print(f"| Step | {' | '.join(FORMATS)} |\n|{'---|' * (len(FORMATS) + 1)}")
    for title, program, consts, steps, name in TRIALS:
        turns = [
            [step_ms(args.tc, program, [*consts, f"{name}={stored}"], steps) for stored in FORMATS]
            for _ in range(args.rounds)
        ]
        cells = [f"{statistics.median(turn[0] for turn in turns):.1f} ms"]
        for i in range(1, len(FORMATS)):
            ratios = [turn[i] / turn[0] for turn in turns]
            cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
