"""Computes cases.txt with PyTorch, and writes pytorch.tsv for ../pytorch_test.go.

A tensor is recorded as one weighted sum of its elements, and its length, which scales the tolerance.
"""

import itertools
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

HERE = Path(__file__).parent
OPERAND = re.compile(r"\b([abcptnum]|i\d+)_([\d_]*)\b")
CHOICES = re.compile(r"\{([^{}]*)\}")
DTYPES = {"f32": torch.float32, "i32": torch.int64, "u8": torch.uint8, "bool": torch.bool}
OPTIMIZER_STEPS = 6


def hashed(shape: list[int], seed: int) -> Tensor:
    i = torch.arange(math.prod(shape)) + 1 + 37 * seed
    return ((i * i % 8191 * (i * 2731 % 8191) + i * 5003) % 8191).reshape(shape)


def noise(shape: list[int], seed: int) -> Tensor:
    return (hashed(shape, seed) - 4095.5) / 2048


def operand(kind: str, sizes: str) -> Tensor:
    shape, seed = [int(size) for size in sizes.split("_") if size], ord(kind[0])
    if kind[0] == "i":
        return hashed(shape, seed) % int(kind[1:])
    x, h = noise(shape, seed), hashed(shape, seed)
    x = {"p": x.abs() + 0.125, "t": x.floor(), "n": h % 9 - 4, "u": h.to(torch.uint8), "m": x > 0}.get(kind, x)
    return x.requires_grad_(x.is_floating_point())


def finite(x: Tensor) -> Tensor:
    return torch.nan_to_num(x.float(), 3, 5, -7)


def probe(x: Tensor) -> Tensor:
    return (finite(x) * noise(list(x.shape), 0)).sum()


def summary(name: str, x: Tensor) -> str:
    return f"{name}={probe(x).item():.7g}~{finite(x).norm().item():.2g}"


class Cast:
    """A dtype of the language, which is also a function."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def __call__(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)


def with_dtype(function: Any) -> Any:
    return lambda *args, **named: function(*args, **{k: v.dtype if k == "dtype" else v for k, v in named.items()})


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, causal: bool = False, scale: float | None = None
) -> Tensor:
    if causal and mask is not None:
        mask = mask if mask.is_floating_point() else torch.where(mask, 0.0, -math.inf)
        mask, causal = mask + torch.full((q.shape[2], k.shape[2]), -math.inf).triu(1), False
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True)


def cross_entropy(logits: Tensor, target: Tensor, *args: Any, **named: Any) -> Tensor:
    if logits.ndim > 2:
        logits, target = logits.movedim(-1, 1), target.movedim(-1, 1) if target.is_floating_point() else target
    return functional.cross_entropy(logits, target, *args, **named)


def frozen(layer: torch.nn.Module, x: Tensor) -> Any:
    return layer.eval()(x)


def language() -> dict[str, Any]:
    names = {**vars(torch), **vars(functional), **{name: Cast(dtype) for name, dtype in DTYPES.items()}}
    makers = ["zeros", "ones", "zeros_like", "ones_like", "full", "arange", "eye", "tensor"]
    names |= {name: with_dtype(names[name]) for name in makers}
    names |= {name: getattr(torch, name) for name in ["relu", "tanh", "sigmoid", "softmax", "log_softmax"]}
    return names | {
        "true": True,
        "false": False,
        "none": None,
        "range": range,
        "attention": attention,
        "cross_entropy": cross_entropy,
        "frozen": frozen,
        "layer_norm": lambda x, *args, **named: functional.layer_norm(x, x.shape[-1:], *args, **named),
        "rms_norm": lambda x, weight=None, eps=1e-6: functional.rms_norm(x, x.shape[-1:], weight, eps),
    }


def record(case: str, names: dict[str, Any]) -> str:
    operands = {match[0]: operand(match[1], match[2]) for match in OPERAND.finditer(case)}
    scope = names | operands
    setup, _, expression = case.rpartition("; ")
    wanted = {name: x for name, x in operands.items() if x.requires_grad and x.numel()}
    states = {}
    try:
        made = scope["layer"] = eval(setup or "None", scope)
        if isinstance(made, torch.nn.Module):
            for seed, (name, parameter) in enumerate(made.named_parameters()):
                parameter.data = noise(list(parameter.shape), seed + 1)
                wanted["layer." + name] = parameter
            states = {"layer." + name: x for name, x in made.named_buffers() if x.is_floating_point()}
        y = eval(expression, scope)
    except (RuntimeError, ValueError, IndexError, TypeError, AssertionError):
        return "error"
    if isinstance(made, torch.optim.Optimizer):
        start, wanted = y.detach().clone(), {}
        for _ in range(OPTIMIZER_STEPS):
            made.zero_grad()
            probe(y.sin()).backward()
            made.step()
        y = y.detach() - start
    dtype = next(name for name, dtype in DTYPES.items() if dtype == y.dtype)
    fields = [summary("y", y)] + [summary(name, x) for name, x in states.items()]
    if y.requires_grad and wanted and not re.search(r" // |^[-\d.]+ % ", case):  # PyTorch has no gradient for these
        gradients = torch.autograd.grad(probe(y), list(wanted.values()), allow_unused=True)
        fields += [summary("d:" + name, g) for name, g in zip(wanted, gradients, strict=True) if g is not None]
    return f"{dtype}{list(y.shape)}\t" + " ".join(fields)


def choose(text: str, picks: tuple[int, ...]) -> str:
    remaining = iter(picks)
    return CHOICES.sub(lambda match: match[1].split("¦")[next(remaining)], text)


def cases() -> Iterator[tuple[str, str]]:
    for line in (HERE / "cases.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            ours, _, theirs = line.partition(" <=> ")
            for picks in itertools.product(*(range(group.count("¦") + 1) for group in CHOICES.findall(ours))):
                yield choose(ours, picks), choose(theirs or ours, picks)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    known = language()
    lines = [f"{ours}\t{record(theirs, known)}\n" for ours, theirs in cases()]
    (HERE / "pytorch.tsv").write_text(f"# Written by record.py, with PyTorch {torch.__version__}.\n" + "".join(lines))
