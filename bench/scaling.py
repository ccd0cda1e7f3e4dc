#!/usr/bin/env python3
"""Times tc against itself, in turns: with other thread counts, under budgets, and in bf16."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import compare

WORKLOADS = compare.WORKLOADS | {"simclr": ("simclr", {"batch": 256})}

# A workload, the steps of each turn, and the flags to compare with its plain run.
TRIALS = {
    "threads": [("resnet18", 3, ["--threads 1", "--threads 8"])],
    "budgets": [
        ("resnet18", 3, ["--budget 85%", "--budget 70%", "--budget 60%"]),
        ("dual_encoder", 3, ["--budget 75%", "--budget 60%", "--budget 118MiB"]),
        ("simclr", 3, ["--budget 70%", "--budget 45%", "--budget 25%"]),
    ],
    "offloading": [("gpt_short", 3, ["--budget 512MiB --offload ."])],
    "bf16": [
        (name, steps, ["--precision bf16"])
        for name, steps in [("mlp", 30), ("gpt_small", 20), ("gpt_short", 2), ("dual_encoder", 2), ("resnet18", 3),
                            ("recurrence", 4), ("attention_decoder", 3)]
    ],
}


@dataclass
class Run:
    ms: float
    planned: float  # its time over the plain plan's, by the estimate
    profiled: float  # its time over that of its launches which recompute nothing
    rss_bytes: int


def train(tc: str, name: str, steps: int, flags: str, profiles: bool) -> Run:
    program, consts = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as out:
        file = compare.HERE / "workloads" / f"{program}.tl"
        command = [tc, "run", str(file), "--target=cpu", f"--steps={steps}", f"--out={out}", *flags.split()]
        command += [f"--set={key}={value}" for key, value in consts.items()] + ["--profile"] * profiles
        printed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
        run = json.loads((Path(out) / "run.json").read_text())
    share = sum(map(float, re.findall(r"([\d.]+)% .* recomputation$", printed.stdout, re.MULTILINE))) / 100
    return Run(run["step_ms"], 1 + run["recompute"], 1 / (1 - share), run["peak_rss_bytes"])


def row(name: str, flags: str, runs: list[Run], plain: list[Run]) -> list[str]:
    ratios = [run.ms / other.ms for run, other in zip(runs, plain)]
    profiled = statistics.median(run.profiled for run in runs)
    return [
        f"`{name}`", f"`{flags}`", f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{profiled:.2f}" if profiled > 1 else "", f"{runs[0].planned:.2f}" if "--budget" in flags else "",
        f"{max(run.rss_bytes for run in runs) / compare.MIB:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; by default all")
    parser.add_argument("--tc", default="./tc", help="the binary")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each")
    args = parser.parse_args()
    if unknown := set(args.trials) - TRIALS.keys():
        parser.error(f"no such trial: {', '.join(sorted(unknown))}")
    print(f"Step time over that of a plain run on {os.cpu_count()} cores.\n")
    print(f"| Workload | Flags | Measured (least to most) | In the profile | Planned | Process (MiB) |\n|{'---|' * 6}")
    for trial in args.trials or TRIALS:
        for name, steps, variants in TRIALS[trial]:
            turns = [[train(args.tc, name, steps, flags, trial == "budgets") for flags in ["", *variants]]
                     for _ in range(args.rounds)]
            plain, *others = map(list, zip(*turns))
            for flags, runs in zip(variants, others):
                print(f"| {' | '.join(row(name, flags, runs, plain))} |", flush=True)


if __name__ == "__main__":
    main()
