#!/usr/bin/env python3
"""Runs each workload in tc and in PyTorch, in turns, and prints a table of times and memory.

Run it with a Python that has PyTorch, on an otherwise idle machine.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import plot

HERE = Path(__file__).resolve().parent
MIB = 1 << 20
SETTLE_SECONDS = 0.3  # between turns, since PyTorch's threads spin for a while after their work
# Left alone, glibc returns large tensors to the system, and PyTorch waits for their pages again in each step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
# Each name's program, with the consts that differ from its file's.
WORKLOADS: dict[str, tuple[str, dict[str, int]]] = {
    "mlp": ("mlp", {}),
    "gpt_small": ("gpt", {"layers": 4, "width": 128, "heads": 4, "vocab": 256, "context": 64, "batch": 12}),
    "gpt_short": ("gpt", {"batch": 2, "context": 256}),
    "dual_encoder": ("dual_encoder", {}),
    "resnet18": ("resnet18", {}),
    "recurrence": ("recurrence", {}),
    "attention_decoder": ("attention_decoder", {}),
    "smollm2_lora": ("lora", {"batch": 2, "context": 256, "rank": 8}),
    "gpt": ("gpt", {}),
}
LORA = HERE.parent / "examples" / "llama" / "model.tl"


@dataclass
class Measurement:
    """The measurements of one implementation of a workload."""

    first_s: float = 0
    peak_bytes: int = 0
    rounds_ms: list[float] = field(default_factory=list)  # the median step of each turn

    @property
    def ms(self) -> float:
        return statistics.median(self.rounds_ms)

    def __str__(self) -> str:
        digits = 1 if self.ms < 100 else 0
        return f"{self.ms:.{digits}f} ± {(max(self.rounds_ms) - min(self.rounds_ms)) / 2:.{digits}f}"


@dataclass
class Result:
    name: str
    flops: int
    tc: Measurement
    warm_first_s: float
    rss_bytes: int
    peers: dict[str, Measurement]
    budgets: list[Measurement]

    @property
    def fastest(self) -> str:
        return min(self.peers, key=lambda name: self.peers[name].ms)

    @property
    def best_peer(self) -> Measurement:
        return self.peers[self.fastest]


class Peer:
    """A PyTorch process that keeps its compiled model between turns."""

    def __init__(self, arguments: list[str], openblas: Path | None) -> None:
        env = KEEP_FREED_MEMORY | dict(os.environ)
        if openblas:  # its own settings would keep it from choosing kernels for this processor
            env = {key: value for key, value in env.items() if not key.startswith("OPENBLAS_")}
            env["LD_PRELOAD"] = str(openblas.resolve())
        command: list[str | Path] = [sys.executable, HERE / "peer.py", *arguments]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
        self.measured = Measurement(first_s=self.ask("")["first"])
        self.ask("steps 1\n")

    def ask(self, request: str) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(request)
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer:
            raise ChildProcessError(f"PyTorch ended with status {self.process.wait()}")
        return json.loads(answer)


class Comparison:
    """Measures one workload in tc and in each mode of PyTorch."""

    def __init__(self, name: str, args: argparse.Namespace, scratch: Path) -> None:
        self.name, self.args, self.scratch = name, args, scratch
        self.program, consts = WORKLOADS[name]
        file = LORA if self.program == "lora" else HERE / "workloads" / f"{self.program}.tl"
        settings = (setting.split("=") for setting in args.set)
        self.consts: dict[str, int | str] = {**consts}
        self.consts |= {key: int(value) for key, value in settings if f"const {key} " in file.read_text()}
        self.flags = [str(file), "--target", args.device, "--precision", args.precision]
        if self.program == "lora":  # any text takes the same time
            self.consts["model"] = str(args.model)
            self.flags += ["--only=fit", f"--set=text={HERE.parent / 'docs' / 'language.md'}"]
        self.flags += [f"--set={key}={value}" for key, value in self.consts.items()]

    def tc(self, *words: str) -> str:
        env = os.environ | {"TC_CACHE": str(self.scratch / "cache")}
        done = subprocess.run([self.args.tc, *words, *self.flags], env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"tc failed on {self.name}:\n{done.stderr}")
        return done.stdout

    def train(self, steps: int, *flags: str) -> dict[str, Any]:
        self.tc("run", "--steps", str(steps), "--out", str(self.scratch / "out"), "--overwrite", *flags)
        return dict(json.loads((self.scratch / "out" / "run.json").read_text()))

    def start_peers(self) -> dict[str, Peer]:
        variants = {"": self.consts}
        if self.program == "resnet18":
            variants[", channels last"] = self.consts | {"channels_last": 1}
        device = self.args.peer_device or self.args.device
        libraries = {"": None, ", OpenBLAS": self.args.openblas} if self.args.openblas else {"": None}
        peers = {}
        for mode, library, variant in itertools.product(self.args.modes.split(","), libraries, variants):
            arguments = [self.program, json.dumps(variants[variant]), mode, device, self.args.precision]
            try:
                peers[mode + library + variant] = Peer(arguments, libraries[library])
            except ChildProcessError as failure:
                if not library:
                    raise
                print(f"{self.name} leaves out {mode}{library}{variant}: {failure}", file=sys.stderr)
        return peers

    def steps_in_a_turn(self, ms: float) -> int:
        return max(2, int(1000 * self.args.seconds / ms))

    def run(self) -> Result:
        cold, warm = self.train(2), self.train(2)
        ours = Measurement(cold["compile_s"], warm["arena_bytes"])
        peers = self.start_peers()
        for _ in range(self.args.rounds):
            time.sleep(SETTLE_SECONDS)
            ours.rounds_ms.append(self.train(1 + self.steps_in_a_turn(warm["step_ms"]))["step_ms"])
            for peer in peers.values():
                steps = self.steps_in_a_turn(min(peer.measured.rounds_ms, default=2 * warm["step_ms"]))
                peer.measured.rounds_ms.append(1000 * statistics.median(peer.ask(f"steps {steps}\n")))
                time.sleep(SETTLE_SECONDS)
        for peer in peers.values():
            peer.measured.peak_bytes = peer.ask("memory\n")
            peer.process.communicate()
        flops = json.loads(self.tc("plan", "--json"))["flops"]
        budgets = self.budgets(ours) if self.args.plot else []
        measurements = {mode: peer.measured for mode, peer in peers.items()}
        return Result(self.name, flops, ours, warm["compile_s"], warm["peak_rss_bytes"], measurements, budgets)

    def budgets(self, ours: Measurement) -> list[Measurement]:
        """Times the smallest arena, and one a quarter of the way from it to the one without a budget."""
        least = json.loads(self.tc("plan", "--json", "--budget", "min"))["arena_bytes"]
        if least >= 0.95 * ours.peak_bytes:  # a budget saves too little to plot
            return []
        arenas = [least, least + (ours.peak_bytes - least) // 4]
        runs = [self.train(1 + self.steps_in_a_turn(ours.ms), "--budget", str(arena)) for arena in arenas]
        return [Measurement(run["compile_s"], run["arena_bytes"], [run["step_ms"]]) for run in runs]


def machine_peak(precision: str) -> float:
    """The FLOP/s of all the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "peak"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread", f"-DBF16={int(precision == 'bf16')}"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "peak.c", "-o", program], check=True)
        return 1e9 * float(subprocess.check_output([program, str(cores)]))


def row(result: Result, peak: float) -> list[str]:
    return [
        f"`{result.name}`",
        str(result.tc),
        str(result.best_peer),
        result.fastest,
        f"**{result.best_peer.ms / result.tc.ms:.2f}**",
        f"{result.flops / (result.tc.ms / 1000) / peak:.0%}" if peak else "",
        f"{result.tc.peak_bytes / MIB:.1f}",
        f"{result.rss_bytes / MIB:.0f}",
        f"{min(measured.peak_bytes for measured in result.peers.values()) / MIB:.1f}",
        f"{result.tc.first_s:.1f} / {result.warm_first_s:.2f}",
    ]


HEADINGS = [
    "Workload", "tc (ms)", "PyTorch (ms)", "Its fastest way", "Ratio", "Of peak FLOP/s",
    "tc arena (MiB)", "tc process (MiB)", "PyTorch tensors (MiB)",
    "tc start: cold / warm (s)",
]


def panel(result: Result) -> plot.Panel:
    def point(measured: Measurement) -> plot.Point:
        return measured.peak_bytes / MIB, measured.ms

    ours = [point(measured) for measured in (*result.budgets, result.tc)]
    return plot.Panel(result.name, ours, {mode: point(measured) for mode, measured in result.peers.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD",
        help=f"of {', '.join(WORKLOADS)}; by default all, but for gpt on a CPU and smollm2_lora without --model",
    )
    parser.add_argument("--tc", default="./tc", help="the binary")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peer-device", choices=["cpu", "cuda"], help="PyTorch's, if it is not --device")
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--modes", default="eager,compile", help="PyTorch's: eager, compile or both")
    parser.add_argument(
        "--set", action="append", default=[], metavar="CONST=N", help="for each workload that has this const"
    )
    parser.add_argument("--openblas", type=Path, metavar="LIBRARY", help="also run PyTorch on this libopenblas.so.0")
    parser.add_argument("--model", type=Path, metavar="DIR", help="SmolLM2-135M's folder, for smollm2_lora")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contender")
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    parser.add_argument(
        "--plot", type=Path, metavar="SVG", help="also time tc under budgets, and draw memory against time"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every measurement")
    args = parser.parse_args()
    if unknown := set(args.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if args.openblas and not args.openblas.is_file():  # the loader would only warn, and PyTorch would run on MKL
        parser.error(f"no such library: {args.openblas}")
    if "smollm2_lora" in args.workloads and not args.model:
        parser.error("smollm2_lora needs --model")

    results, peak = [], 0.0
    is_usual = {"gpt": args.device == "cuda", "smollm2_lora": bool(args.model)}
    for name in args.workloads or [name for name in WORKLOADS if is_usual.get(name, True)]:
        if args.device == "cpu":  # before each workload, since other users of the machine may lower one reading
            peak = max(peak, machine_peak(args.precision))
        with tempfile.TemporaryDirectory() as scratch:
            results.append(Comparison(name, args, Path(scratch)).run())
        peers = "; ".join(f"{mode} {measured}" for mode, measured in results[-1].peers.items())
        print(f"{name}: {results[-1].tc} ms, against {peers}", file=sys.stderr)
    if peak:
        print(f"The machine's peak is {peak / 1e9:.0f} GFLOP/s.\n")
    for cells in [HEADINGS, ["---"] * len(HEADINGS), *(row(result, peak) for result in results)]:
        print("| " + " | ".join(cells) + " |")
    if args.json:
        args.json.write_text(json.dumps([asdict(result) for result in results], indent=1))
    if args.plot:
        args.plot.write_text(plot.svg([panel(result) for result in results]))


if __name__ == "__main__":
    main()
