"""Fine-tunes a chat model with LoRA on conversations, and saves the adapter.

    python chat.py conversations.jsonl --budget 1GiB

Each line of the file is {"messages": [{"role": "user", "content": ...}, {"role": "assistant", "content": ...}]}.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tc
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTHS = [64, 128, 256, 512]  # a batch is padded to one of these, and each that occurs is compiled once

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("conversations", type=Path)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--out", default="adapter")
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--budget")
parser.add_argument("--plain", action="store_true", help="train with PyTorch's own loop, to compare")
args = parser.parse_args()

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(args.model)
base = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
model = get_peft_model(base, LoraConfig(r=8, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")).train()


def encode(messages: list[dict[str, str]]) -> tuple[list[int], list[int]]:
    """A conversation's tokens, and labels that count only its last answer."""
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, return_dict=False)
    return ids[:LENGTHS[-1]], ([-100] * len(prompt) + ids[len(prompt):])[:LENGTHS[-1]]


def pad(rows: list[tuple[list[int], list[int]]]) -> dict[str, Tensor]:
    length = min(n for n in LENGTHS if n >= max(len(ids) for ids, _ in rows))
    return {
        "input_ids": torch.tensor([ids + [0] * (length - len(ids)) for ids, _ in rows]),
        "attention_mask": torch.tensor([[1] * len(ids) + [0] * (length - len(ids)) for ids, _ in rows]),
        "labels": torch.tensor([labels + [-100] * (length - len(labels)) for _, labels in rows]),
    }


def loss(model: nn.Module, **batch: Tensor) -> Tensor:
    return model(**batch, use_cache=False).loss


def plain_step(**batch: Tensor) -> Tensor:
    optimizer.zero_grad()
    value = loss(model, **batch)
    value.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return value.detach()


rows = [encode(json.loads(line)["messages"]) for line in args.conversations.read_text().splitlines()]
batches = list(DataLoader(rows, args.batch, shuffle=True, drop_last=True, collate_fn=pad))
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))

step: Callable[..., Any] = plain_step
if not args.plain:
    step = tc.compile(model, loss, optimizer, batches[0], clip_norm=1.0, budget=args.budget)

seconds = []
for number, batch in enumerate(batches, 1):
    start = time.perf_counter()
    value = float(step(**batch))
    scheduler.step()
    seconds.append(time.perf_counter() - start)
    print(f"step {number}: loss {value:.4f}")

if isinstance(step, tc.Step):
    step.close()  # which syncs, and frees the arena
model.save_pretrained(args.out)
print(f"a step took {statistics.median(seconds):.3f} s; the adapter is in {args.out}")
