"""What torch.export would silently drop is either kept, as in eager PyTorch, or refused."""

from collections.abc import Callable
from unittest import mock

import pytest
import tc
import torch
from tc._tracing import settings
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).view(3, 4)


class Net(nn.Module):
    def __init__(self, body: Callable[["Net", Tensor], Tensor]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second, self.body = nn.Linear(4, 4), nn.Linear(4, 4), body
        self.average = nn.Buffer(torch.ones(4))
        self.plain, self.calls, self.listed = torch.ones(4), 0, list(self.second.parameters())
        self.outside = [nn.BatchNorm1d(4).eval()]

    def forward(self, x: Tensor) -> Tensor:
        h = self.first(x)
        return (self.body(self, h) * self.second(h)).square().mean()


def compiled(net: Net) -> tc.Step:
    return tc.compile(net, lambda m, x: m(x), torch.optim.SGD(net.parameters(), 0.1), X, target="interp")


def assigned_buffer(net: Net, h: Tensor) -> Tensor:
    net.average = 0.5 * net.average + h.detach().mean(0)
    return net.average


def data(net: Net, h: Tensor) -> Tensor:
    net.average.data.mul_(0.5)
    net.average.data = net.average + h.data.mean(0)
    return net.average


def inference(net: Net, h: Tensor) -> Tensor:
    with torch.inference_mode():
        y = net.second(h)
    return y.clone()


def checkpoints(net: Net, h: Tensor) -> Tensor:
    return checkpoint(net.second, h, use_reentrant=True) + checkpoint(net.second, h, use_reentrant=False)


def listed_parameters(net: Net, h: Tensor) -> Tensor:
    return h @ net.listed[0]


def outside_module(net: Net, h: Tensor) -> Tensor:
    return net.outside[0](h)


def distribution(net: Net, h: Tensor) -> Tensor:
    return torch.distributions.Normal(h, 2.0).log_prob(X)


def integers_that_fit(net: Net, h: Tensor) -> Tensor:
    wrapped = (torch.arange(4, dtype=torch.int32) * 2**30).long()
    return h * (wrapped / 2**31 + (torch.arange(4) + (2**31 - 4)) / 2**31)


@pytest.mark.parametrize("body", [
    assigned_buffer, data, inference, checkpoints, listed_parameters, outside_module, distribution, integers_that_fit])
def test_kept(body: Callable[[Net, Tensor], Tensor]) -> None:
    net, reference = Net(body), Net(body)
    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    with compiled(net) as step:
        for _ in range(2):
            optimizer.zero_grad()
            expected = reference(X)
            expected.backward()
            optimizer.step()
            assert step(X) == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(net.state_dict(), reference.state_dict())


def hook(net: Net, h: Tensor) -> Tensor:
    h.register_hook(torch.neg)
    return h


def assigned_attribute(net: Net, h: Tensor) -> Tensor:
    net.plain = net.plain * 0.5
    return net.plain


@pytest.mark.parametrize("body, message", [
    (hook, "backward hook on a tensor"),
    (assigned_attribute, "model.plain is read and then replaced"),
    (lambda net, h: net.plain.mul_(0.5), r"not the model's parameter or buffer \(model.plain"),
    (lambda net, h: h * (h.long() + 2**33), "8589934592 does not fit in i32"),
    (lambda net, h: h * torch.tensor([2**33]), "8589934592 is outside the range of i32"),
    (lambda net, h: h * (torch.arange(4) * 2**29 * 2), "int64 tensor holds 3221225472, which does not fit"),
    (lambda net, h: h * 2 ** torch.arange(30, 34), "int64 tensor holds 8589934592"),
    (lambda net, h: h * torch.arange(4) ** 20, "int64 tensor holds 3486784401"),
    (lambda net, h: h * (-2 - torch.tensor([0, 2**31 - 1, 0, 0])), "int64 tensor holds -2147483649"),
    (lambda net, h: h * torch.full((4,), 1e10).long(), "int64 tensor holds 10000000000"),
    (lambda net, h: h if h.sum() > 0 else -h, r"cannot trace this function at .*test_tracing.py:\d+"),
])
def test_refused(body: Callable[[Net, Tensor], Tensor], message: str) -> None:
    with pytest.raises(tc.Error, match=message):
        compiled(Net(body))


def test_a_counter_gets_a_warning() -> None:
    def counted(net: Net, h: Tensor) -> Tensor:
        net.calls += 1
        return h

    with pytest.warns(UserWarning, match="model.calls goes from 0 to 1"):
        compiled(Net(counted))


def test_later_changes_reach_the_step() -> None:
    weight = torch.ones(())
    net = Net(lambda net, h: h * weight * net.plain + net.calls + getattr(net.second, "shift", 0))
    changes: list[Callable[[], object]] = [
        lambda: weight.mul_(2), lambda: net.plain.add_(1), lambda: setattr(net, "calls", 1),
        lambda: net.first.weight.data.mul_(0.5), lambda: setattr(net.second, "shift", 2.0),
        lambda: setattr(net.second, "unused", vars(net.second).pop("shift")), lambda: setattr(net, "calls", 0)]
    with compiled(net) as step:
        for change in changes:
            step.sync()
            change()
            expected = net(X).item()
            assert step(X) == pytest.approx(expected, rel=1e-5)
        net.second = nn.Linear(4, 4)
        for _ in range(2):
            with pytest.raises(tc.Error, match="added, removed or replaced"):
                step(X)


def test_attributes_are_sorted_out_only_after_a_change() -> None:
    net = Net(lambda net, h: h)
    with compiled(net) as step, mock.patch("tc._program.settings", wraps=settings) as sorted_out:
        step(X)
        sorted_out.reset_mock()
        step(X)
        assert not sorted_out.called
        net.plain = torch.zeros(4)
        step(X)
        assert sorted_out.called
