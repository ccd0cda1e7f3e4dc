"""Compares GPT-2 from transformers with gpt.tl, and plans an 8B Llama on the meta device.

    python bench/imported.py gpt2 --rounds 2
    python bench/processes.py python bench/imported.py llama
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tc
import torch
from torch import Tensor, nn
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

STEPS = 3  # of which the first is not counted


def loss(model: nn.Module, ids: Tensor) -> Tensor:
    return model(ids, labels=ids).loss


def run_written(batch: int, budget: str) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as out:
        program = Path(__file__).parent / "workloads/gpt.tl"
        subprocess.run([sys.executable, "-m", "tc", "run", program, "--target=cpu", f"--set=batch={batch}",
                        f"--budget={budget}", f"--steps={STEPS}", f"--out={out}", "--save=trained"], check=True,
                       capture_output=True)
        summary = json.loads(Path(out, "run.json").read_text())
    return summary["arena_bytes"], summary["step_ms"] / 1e3


def run_imported(batch: int, budget: str) -> tuple[int, float]:
    model = GPT2LMHeadModel(GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0))
    ids, seconds = torch.randint(50257, (batch, 1024)), []
    step = tc.compile(model, loss, torch.optim.AdamW(model.parameters(), 6e-4), ids, target="cpu", budget=budget)
    for _ in range(STEPS):
        start = time.perf_counter()
        step(ids)
        seconds.append(time.perf_counter() - start)
    return step.arena_bytes, statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=["gpt2", "llama"])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--budget", default="100%")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    if args.model == "llama":
        with torch.device("meta"):
            model = LlamaForCausalLM(LlamaConfig(vocab_size=128256, intermediate_size=14336, num_key_value_heads=8))
        plan = tc.plan(model, loss, torch.optim.AdamW(model.parameters()), torch.zeros(args.batch, 2048).long(),
                       target="cuda", precision="bf16", budget=args.budget)
        print(str(plan).splitlines()[0])
        return
    for _ in range(args.rounds):
        written, imported = run_written(args.batch, args.budget), run_imported(args.batch, args.budget)
        print(f"arena: {imported[0] / written[0]:.3f} times that of gpt.tl, {written[0] / 2**20:.0f} MiB; "
              f"a step: {imported[1] / written[1]:.3f} times its {written[1]:.2f} s")


if __name__ == "__main__":
    main()
