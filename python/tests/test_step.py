"""What a step does beside computing: its options, its variants, its errors and its process."""

import copy
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import pytest
import tc
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def classifier(dropout: float = 0.0) -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 64, bias=False), nn.BatchNorm1d(64), nn.Tanh(), nn.Dropout(dropout),
                         nn.Linear(64, 4))


def batch(rows: int = 16) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(rows)
    return torch.randn(rows, 8, generator=generator), torch.randint(4, (rows,), generator=generator)


def loss(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(model(x), y)


def adam(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.Adam(model.parameters(), 0.01)


def eager_step(model: nn.Module, optimizer: torch.optim.Optimizer, *batches: tuple[Tensor, Tensor],
               clip_norm: float = torch.inf) -> None:
    optimizer.zero_grad()
    for x, y in batches:
        (loss(model, x, y) / len(batches)).backward()
    nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
    optimizer.step()


def assert_equal(a: nn.Module, b: nn.Module) -> None:
    torch.testing.assert_close(a.state_dict(), b.state_dict(), rtol=0, atol=0)


def children() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


@pytest.mark.parametrize("kind, options", [
    (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}), (torch.optim.Adam, {}), (torch.optim.AdamW, {})])
def test_groups_and_a_scheduler(kind: Callable[..., torch.optim.Optimizer], options: dict[str, Any]) -> None:
    runs = []
    for model in classifier(), classifier():
        model[1].bias.requires_grad = False
        groups = [{"params": model[:2].parameters(), "weight_decay": 0.1}, {"params": model[4].parameters()}]
        optimizer = kind(groups, weight_decay=0, **options)
        runs.append((model, optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.05, 0.01], total_steps=8)))
    step = tc.compile(runs[0][0], loss, runs[0][1], batch(), clip_norm=0.2, target="interp")
    processes = []
    for _ in range(5):
        step(*batch())
        eager_step(*runs[1][:2], batch(), clip_norm=0.2)
        for _, _, scheduler in runs:
            scheduler.step()
        processes.append(children())
    assert all(p == processes[1] for p in processes[2:]), "only the first change of the momentum compiles again"
    step.close()
    torch.testing.assert_close(runs[0][0].state_dict(), runs[1][0].state_dict())
    torch.testing.assert_close(*(dict(optimizer.state_dict()["state"]) for _, optimizer, _ in runs))


def test_variants_accumulation_and_evaluation() -> None:
    model, reference = classifier(), classifier()
    optimizer = adam(reference)
    with tc.compile(model, loss, adam(model), batch(), accumulate=2, budget="1MiB") as step:
        processes = []
        for _ in range(3):
            step(*batch())
            step(*batch(24))  # the first time, this compiles in the middle of an update
            eager_step(reference, optimizer, batch(), batch(24))
            result = step.evaluate(lambda m, inputs: {"scores": m(inputs["x"]), "best": m(inputs["x"]).argmax(1)},
                                   {"x": batch(5)[0]})
            processes.append(children())
        assert processes[0] == processes[2] and step.arena_bytes <= 2**20 and model.training
    scores = reference.eval()(batch(5)[0])
    torch.testing.assert_close(result, {"scores": scores, "best": scores.argmax(1)})
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


def test_a_new_variant_while_workers_load_data() -> None:
    model = classifier()
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*batch(40)), 16, num_workers=1)
    with tc.compile(model, loss, adam(model), batch(), target="interp") as step:
        assert len([step(x, y) for x, y in loader]) == 3
    assert model[1].num_batches_tracked == 3


def test_budgets_offloading_and_a_resume_change_no_bit(tmp_path: Path) -> None:
    whole, resumed = classifier(0.5), classifier(0.5)
    with tc.compile(whole, loss, adam(whole), batch(512)) as step:
        for _ in range(4):
            step(*batch(512))
    optimizer = adam(resumed)
    with tc.compile(resumed, loss, optimizer, batch(512), budget="min", offload=tmp_path, threads=1) as small:
        for _ in range(2):
            small(*batch(512))
    assert small.arena_bytes < step.arena_bytes
    torch.save([resumed.state_dict(), optimizer.state_dict()], tmp_path / "saved.pt")
    weights, state = torch.load(tmp_path / "saved.pt")
    resumed = classifier(0.5)
    optimizer = adam(resumed)
    with tc.compile(resumed, loss, optimizer, batch(512)) as step:
        resumed.load_state_dict(weights)
        optimizer.load_state_dict(state)
        for _ in range(2):
            step(*batch(512))
    assert_equal(resumed, whole)


def test_changes_between_steps() -> None:
    model, reference = classifier(), classifier()
    optimizer = adam(reference)
    with tc.compile(model, loss, adam(model), batch(), target="interp") as step:
        for frozen in True, False, True:
            for m in model, reference:
                m[0].weight.requires_grad = not frozen
                m[4].bias.detach().mul_(2)
            step(*batch())
            step.sync()
            eager_step(reference, optimizer, batch())
        torch.testing.assert_close(model.state_dict(), reference.state_dict())
        step(*batch())
        model[4].bias.detach().mul_(2)
        with pytest.raises(tc.Error, match=r"model.4.bias was changed .* call step.sync\(\) before"):
            step(*batch())


def test_steps_and_pytorch_take_turns() -> None:
    model, reference = classifier(), classifier()
    optimizer, reference_optimizer = adam(model), adam(reference)
    first = tc.compile(model, loss, optimizer, batch(), target="interp")
    first(*batch())
    second = tc.compile(model, lambda m, whole: loss(m, *whole), optimizer, batch(), target="interp")
    second(batch())
    first(*batch())
    first.sync()
    eager_step(model, optimizer, batch())
    first(*batch())
    del first
    for _ in range(5):
        eager_step(reference, reference_optimizer, batch())
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


def test_stored_weights_and_reports() -> None:
    def with_accuracy(model: nn.Module, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        return {"top 1": (model(x).argmax(1) == y).float().mean(), "loss": loss(model, x, y)}

    model = classifier()
    frozen, before = model[0].weight.requires_grad_(False), copy.deepcopy(model)
    example = dict(zip("xy", batch()))
    assert tc.plan(model, with_accuracy, adam(model), example, store="nf4")["by_format"]["nf4"] == 8 * 36
    with tc.compile(model, with_accuracy, adam(model), example, store="int8", precision="bf16") as step:
        value = step(**example)
    expected = with_accuracy(before, **example)
    assert value == value["loss"] == pytest.approx(expected["loss"].item(), rel=0.01) and value != expected["loss"]
    assert value["top 1"] == expected["top 1"] and torch.equal(frozen, before[0].weight)


def test_a_plan_on_the_meta_device() -> None:
    real = classifier()
    with torch.device("meta"):
        model = classifier()
    plan = tc.plan(model, loss, adam(model), batch(4096))
    line = f"test_step.py:{loss.__code__.co_firstlineno + 1}"
    assert plan.arena_bytes == tc.compile(real, loss, adam(real), batch(4096)).arena_bytes
    assert line in str(plan) and "model.2" in plan.why(line) and "F.cross_entropy(model(x), y)" in plan.html()
    assert plan._repr_html_().startswith("<iframe") and "budget" in plan.tradeoff()
    with pytest.raises(tc.Error, match="meta device"):
        tc.compile(model, loss, adam(model), batch())


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, x: Tensor) -> Tensor:
        return x * 1

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return -gradient


def test_errors_lose_nothing() -> None:
    model, (x, y) = classifier(), batch()
    refusals: list[tuple[Callable[..., Any], dict[str, Any], str]] = [
        (loss, {"budget": 100}, "the least that would do is"),
        (loss, {"offload": True}, "must be a folder"),
        (loss, {"precision": "f8"}, "is f32, tf32 or bf16"),
        (lambda m, x, y: m(x), {}, "may return only scalars"),
        (lambda m, x, y: loss(m, x, y) if x.sum() > 0 else 0, {}, "torch.export cannot trace"),
        (lambda m, x, y: m(x).erfinv().sum(), {}, r"(?s)lacks: aten.erfinv.*test_step.py"),
        (lambda m, x, y: Reversed.apply(m(x)).sum(), {}, "Reversed has a backward of its own"),
    ]
    for function, options, message in refusals:
        with pytest.raises(tc.Error, match=message):
            tc.compile(model, function, adam(model), (x, y), **options)
    with pytest.raises(tc.Error, match="not RMSprop"):
        tc.compile(model, loss, torch.optim.RMSprop(model.parameters()), (x, y))
    assert_equal(model, classifier())

    step = tc.compile(model, lambda m, x, y: loss(m, x.erfinv(), y), adam(model), (x, y), budget="64KiB",
                      target="interp", operators="fn aten_erfinv(x) { return x }")
    assert step(x, y) == pytest.approx(loss(classifier(), x, y).item())
    with pytest.raises(tc.Error, match="does not fit in 64.0 KiB"):
        step(*batch(4096))
    with pytest.raises(tc.Error, match="input y: 4294967296 is outside the range of i32"):
        step(x, torch.full_like(y, 2**32))
    assert step(x, y) < loss(classifier(), x, y)
    with pytest.raises(tc.Error, match="input y is 4 in row 0 .* from 0 to 3"):
        step(x, torch.full_like(y, 4))


def test_weights_are_not_held_twice() -> None:
    def resident() -> int:
        return int(psutil.Process().memory_info().rss)

    model, x = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(16))), torch.ones(1, 2048)
    weights, optimizer = 16 * 2048 * 2048 * 4, torch.optim.SGD(model.parameters())
    tc.plan(model, lambda m, x: m(x).sum(), optimizer, x)  # which imports all that exporting needs
    before = resident()
    step = tc.compile(model, lambda m, x: m(x).sum(), optimizer, x)
    step(x)
    assert resident() < before - 0.9 * weights
    step.sync()
    model(x)
    step(x)
    assert resident() < before - 0.9 * weights


ENDLESS = """
import sys, torch, tc
model, x = torch.nn.Linear(256, 256), torch.ones(256, 256)
step = tc.compile(model, lambda m, x: m(x).square().mean(), torch.optim.SGD(model.parameters()), x)
first = step(x)
try:
    print(flush=True)
    while True:
        step(x)
except KeyboardInterrupt:
    step.sync()
    expected = model(x).square().mean().item()
    sys.exit(0 if abs(step(x) - expected) < 1e-4 * first and expected < first else 3)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left(ending: signal.Signals) -> None:
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, start_new_session=True) as python:
        assert python.stdout and python.stdout.readline()
        (compiler,) = psutil.Process(python.pid).children()
        time.sleep(0.2)
        os.killpg(python.pid, ending)  # as a terminal does
        assert python.wait(60) == (0 if ending == signal.SIGINT else -ending)
    for _ in range(100):
        if not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    pytest.fail("tc is still running")
