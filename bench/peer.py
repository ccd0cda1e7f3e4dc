"""Runs one workload in PyTorch for compare.py, a few steps at a time.

It prints a line of JSON after its first step. Each line that it then reads is `steps N`, answered
by their times in seconds, or `memory`, answered by the most bytes of tensors that are live in a step.
"""

import argparse
import json
import sys
import time
from typing import Any

import models
import torch


class Trainer:
    def __init__(self, args: argparse.Namespace) -> None:
        self.device, self.bf16 = args.device, args.precision == "bf16"
        torch.set_flush_denormal(True)
        torch.set_float32_matmul_precision("highest" if args.precision == "f32" else "high")
        torch.backends.cudnn.allow_tf32 = args.precision != "f32"
        torch.backends.cudnn.benchmark = True
        compiled: Any = torch.compile if args.mode == "compile" else lambda function: function
        with torch.device(self.device):  # only while building: a default device slows every later operation
            self.work: models.Workload = getattr(models, args.program)(compiled, **json.loads(args.consts))

    def step(self) -> float:
        start, work = time.perf_counter(), self.work
        for loss in work.losses:
            with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
                value = loss(*work.inputs)
            value.backward()
            if work.clip_norm:
                torch.nn.utils.clip_grad_norm_(work.net.parameters(), work.clip_norm)
            work.optimizer.step()
            work.optimizer.zero_grad()
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def memory(self) -> int:
        """Counts tensors alone, with no allowance for what the allocator wastes."""
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            self.step()
            return int(torch.cuda.max_memory_allocated())
        with torch.profiler.profile(profile_memory=True) as profile:
            self.step()
        events = profile.profiler.kineto_results.events()
        changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
        live = most = 0
        for _, change in changes:
            live += change
            most = max(most, live)
        work = self.work
        state = [tensor for kept in work.optimizer.state.values() for tensor in kept.values()]
        persistent = (*work.net.parameters(), *work.net.buffers(), *work.inputs, *state)
        return most + sum(int(tensor.nbytes) for tensor in persistent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("program", "consts", "mode", "device", "precision"):
        parser.add_argument(name)
    trainer = Trainer(parser.parse_args())
    print(json.dumps({"version": torch.__version__, "first": trainer.step()}), flush=True)
    for request in sys.stdin:
        what, *count = request.split()
        answer = trainer.memory() if what == "memory" else [trainer.step() for _ in range(int(count[0]))]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
