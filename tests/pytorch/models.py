"""The models of the small fixtures. The tests name some of these lines by their numbers."""

import torch
from torch import Tensor, nn


class Net(nn.Module):
    """It has tied weights, a frozen layer, a batch norm, dropout, `no_grad`, a channels-last filter and a counter."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(16, 8)
        conv = nn.Conv2d(8, 8, (1, 3), padding=(0, 1)).to(memory_format=torch.channels_last)
        self.blocks = nn.Sequential(conv, nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0))
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.head = nn.Linear(8, 16)
        self.head.weight = self.embed.weight
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))
        self.register_buffer("scale", torch.linspace(1, 2, 8), persistent=False)

    def forward(self, ids: Tensor, shift: int = 1) -> dict[str, Tensor]:
        self.calls += shift
        x = self.embed(ids) * self.scale
        with torch.no_grad():
            average = x.mean(1, keepdim=True)
        y = self.blocks((x - average).transpose(1, 2)[:, :, None])[:, :, 0].transpose(1, 2)
        return {"logits": self.head(self.frozen(y)), "size": y.square().mean()}


class Noisy(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        path = x.new_empty(x.shape[0]).bernoulli_(0.5) if self.training else x.new_ones(x.shape[0])
        return nn.functional.dropout(x, 0.5, self.training), path * (2 if x.shape[0] % 2 == 0 else 3)


class Exotic(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        y = torch.erfinv(x)
        return torch.i0(y) + torch.erfinv(y)


class Impossible(Exotic):
    def forward(self, x: Tensor) -> Tensor:
        return x[x > 0].sum() + torch.fft.rfft(x).abs().sum() + super().forward(x)
