"""Three steps of each architecture give PyTorch's losses and weights, and the least budget changes no bit of them."""

import copy
from collections.abc import Callable

import pytest
import tc
import torch
from architectures import ARCHITECTURES, Case


def optimizer_for(model: torch.nn.Module) -> torch.optim.Optimizer:
    # With the usual eps, Adam would turn the rounding errors of a gradient that is 0 into whole steps.
    return torch.optim.AdamW(model.parameters(), lr=1e-3, eps=1e-3)


@pytest.mark.parametrize("make", ARCHITECTURES)
def test_three_steps(make: Callable[[], Case]) -> None:
    torch.manual_seed(0)
    reference, loss, batch = make()
    models = {budget: copy.deepcopy(reference.train()) for budget in (None, "min")}
    optimizer, expected = optimizer_for(reference), []
    for _ in range(3):
        optimizer.zero_grad()
        value = loss(reference, *batch)
        value.backward()
        optimizer.step()
        expected.append(value.item())

    for budget, model in models.items():
        with tc.compile(model, loss, optimizer_for(model), batch, budget=budget) as step:
            assert [step(*batch) for _ in range(3)] == pytest.approx(expected, rel=1e-4)
    # A weight moves by up to 3e-3.
    torch.testing.assert_close(models[None].state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(models["min"].state_dict(), models[None].state_dict(), rtol=0, atol=0)
