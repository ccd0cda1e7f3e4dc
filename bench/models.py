"""The programs of workloads/ in plain PyTorch. Each function takes that program's consts."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Loss = Callable[..., Tensor]
# Wraps the part of a model that a user would hand to torch.compile: all of it, or a long loop's body.
Compiler = Callable[[Callable[..., object]], Callable[..., Tensor]]


@dataclass
class Workload:
    net: nn.Module
    optimizer: torch.optim.Optimizer
    losses: list[Loss]  # each has an update of its own
    inputs: list[Tensor]
    clip_norm: float | None = None


def mlp(compiled: Compiler, batch: int = 256) -> Workload:
    net = nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(inplace=True), nn.Linear(1024, 1024), nn.ReLU(inplace=True), nn.Linear(1024, 10)
    )
    inputs = [torch.randn(batch, 784), torch.randint(10, (batch,))]
    optimizer = torch.optim.AdamW(net.parameters(), 1e-3, fused=True)
    return Workload(net, optimizer, [compiled(lambda x, y: F.cross_entropy(net(x), y))], inputs)


def small_linear(features: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(features, outputs)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.ln1 = nn.LayerNorm(width)
        self.qkv = small_linear(width, 3 * width)
        self.proj = small_linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), small_linear(width, 4 * width), nn.GELU(), small_linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.ln1(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.proj(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, context: int, layers: int, width: int, heads: int, vocab: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.body = nn.Sequential(*(Block(width, heads, causal=True) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        logits = F.linear(self.body(self.tokens(ids) + self.positions), self.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def gpt(
    compiled: Compiler, batch: int = 4, context: int = 1024,
    layers: int = 12, width: int = 768, heads: int = 12, vocab: int = 50_257,
) -> Workload:
    net = GPT(context, layers, width, heads, vocab)
    inputs = [torch.randint(vocab, (batch, context)) for _ in range(2)]
    return Workload(net, torch.optim.AdamW(net.parameters(), 6e-4, fused=True), [compiled(net)], inputs)


class Encoder(nn.Module):
    def __init__(self, trunk: nn.Module, width: int, size: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, stride=16)
        self.positions = nn.Parameter(0.02 * torch.randn((size // 16) ** 2, width))
        self.body = nn.Sequential(*(Block(width, 3, causal=False) for _ in range(4)), trunk)
        self.head = nn.Linear(width, 128)

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2) + self.positions
        return F.normalize(self.head(self.body(x).mean(dim=1)), dim=-1)


def dual_encoder(compiled: Compiler, batch: int = 32, width: int = 192, size: int = 128) -> Workload:
    trunk = nn.Sequential(*(Block(width, 3, causal=False) for _ in range(2)))
    left, right = net = nn.ModuleList(Encoder(trunk, width, size) for _ in range(2))
    pairs = torch.arange(batch)

    def info_nce(queries: Tensor, keys: Tensor) -> Tensor:
        return F.cross_entropy(queries @ keys.T / 0.07, pairs)

    losses = [compiled(lambda a, b: info_nce(left(a), right(b))), compiled(lambda a, b: info_nce(right(b), left(a)))]
    inputs = [torch.randn(batch, 3, size, size) for _ in range(2)]
    return Workload(net, torch.optim.AdamW(net.parameters(), 1e-4, fused=True), losses, inputs)


def normed_conv(channels: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(channels, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // channels
        self.path = nn.Sequential(
            normed_conv(channels, outputs, 3, stride), nn.ReLU(inplace=True), normed_conv(outputs, outputs, 3)
        )
        self.skip = normed_conv(channels, outputs, 1, stride) if stride != 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.path(x) + self.skip(x), inplace=True)


def resnet18(compiled: Compiler, batch: int = 64, channels_last: int = 0) -> Workload:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = (Residual(a, b) for a, b in pairwise(widths))
    net = nn.Sequential(
        normed_conv(3, 64, 3), nn.ReLU(inplace=True), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    )
    images = torch.randn(batch, 3, 32, 32)
    if channels_last:
        net, images = net.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9, fused=not channels_last)
    inputs = [images, torch.randint(10, (batch,))]
    return Workload(net, optimizer, [compiled(lambda x, y: F.cross_entropy(net(x), y))], inputs)


class Cell(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.older = nn.Linear(width, width, bias=False)
        self.narrow, self.wide = (
            nn.Sequential(nn.Linear(width, n), nn.ReLU(), nn.Linear(n, width)) for n in (width // 2, 2 * width)
        )
        self.chooser = nn.Linear(width, 2)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        choice = F.gumbel_softmax(self.chooser(b))
        return torch.tanh(self.older(a) + choice[:, :1] * self.narrow(b) + choice[:, 1:] * self.wide(b) + b)


def recurrence(compiled: Compiler, batch: int = 64, width: int = 128, length: int = 512) -> Workload:
    stem, cell = net = nn.ModuleList([nn.Linear(width, width), Cell(width)])
    advance = compiled(cell)

    def loss(x: Tensor, y: Tensor) -> Tensor:
        a = stem(x)
        b = torch.tanh(a)
        for _ in range(length):
            a, b = b, advance(a, b)
        return F.mse_loss(b, y)

    inputs = [torch.randn(batch, width) for _ in range(2)]
    return Workload(net, torch.optim.Adam(net.parameters(), 1e-4, fused=True), [loss], inputs, clip_norm=1.0)


class DecoderStep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(256, 128, bias=False)
        self.location_conv = nn.Conv1d(2, 32, 31, padding=15, bias=False)
        self.location = nn.Linear(32, 128, bias=False)
        self.score = nn.Linear(128, 1, bias=False)
        self.cell = nn.LSTMCell(80 + 512, 256)
        self.out = nn.Linear(256 + 512, 80)

    def forward(self, frame: Tensor, memory: Tensor, keys: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        h, c, context, weights, seen = state
        h, c = self.cell(torch.cat([frame, context], dim=-1), (h, c))
        location = self.location(self.location_conv(torch.stack([weights, seen], dim=1)).transpose(1, 2))
        weights = self.score(torch.tanh(self.query(h).unsqueeze(1) + location + keys)).squeeze(-1).softmax(dim=-1)
        context = torch.bmm(weights.unsqueeze(1), memory).squeeze(1)
        return self.out(torch.cat([h, context], dim=-1)), [h, c, context, weights, seen + weights]


def attention_decoder(compiled: Compiler, batch: int = 32, source: int = 107, length: int = 100) -> Workload:
    """The memory is projected once, outside the loop, as a careful user would write it."""
    encoder, project, step = net = nn.ModuleList(
        [nn.Conv1d(512, 512, 5, padding=2), nn.Linear(512, 128, bias=False), DecoderStep()]
    )
    advance = compiled(step)

    def loss(text: Tensor, frames: Tensor) -> Tensor:
        memory = F.relu(encoder(text)).transpose(1, 2).contiguous()
        keys = project(memory)
        state = [text.new_zeros(batch, size) for size in (256, 256, 512, source, source)]
        results = []
        for frame in frames[:, :-1].transpose(0, 1).contiguous():
            result, state = advance(frame, memory, keys, state)
            results.append(result)
        return F.mse_loss(torch.stack(results, dim=1), frames[:, 1:])

    inputs = [torch.randn(batch, 512, source), torch.randn(batch, length + 1, 80)]
    return Workload(net, torch.optim.Adam(net.parameters(), 1e-3, fused=True), [loss], inputs)


def lora(compiled: Compiler, model: str, batch: int, context: int, rank: int) -> Workload:
    """examples/llama, as a user of transformers and peft would write it."""
    import peft  # only this workload needs the two
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    net = peft.get_peft_model(base, peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=["q_proj", "v_proj"]))
    optimizer = torch.optim.AdamW([p for p in net.parameters() if p.requires_grad], 1e-3, fused=True)
    loss = compiled(lambda ids: net(ids, labels=ids, use_cache=False).loss)
    return Workload(net.train(), optimizer, [loss], [torch.randint(base.config.vocab_size, (batch, context))], 1.0)
