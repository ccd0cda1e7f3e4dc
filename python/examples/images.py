"""Fine-tunes a timm model on a folder that has a folder of images for each class, and saves its weights.

    python images.py pets --budget 500MiB
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import tc
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder")
parser.add_argument("--model", default="resnet18.a1_in1k")
parser.add_argument("--from-scratch", action="store_true")
parser.add_argument("--out", default="weights.pt")
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--budget")
parser.add_argument("--plain", action="store_true", help="train with PyTorch's own loop, to compare")
args = parser.parse_args()

torch.manual_seed(0)
to_tensor = [transforms.ToTensor(), transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)]
varied = datasets.ImageFolder(args.folder, transforms.Compose(
    [transforms.RandomResizedCrop(args.size, scale=(0.7, 1)), transforms.ColorJitter(0.2, 0.2), *to_tensor]))
centred = datasets.ImageFolder(args.folder, transforms.Compose(
    [transforms.Resize(args.size), transforms.CenterCrop(args.size), *to_tensor]))
order = torch.randperm(len(varied)).tolist()
held_out = len(order) // 5
train = DataLoader(Subset(varied, order[held_out:]), args.batch, shuffle=True, drop_last=True)
test = DataLoader(Subset(centred, order[:held_out]), args.batch)

model = timm.create_model(args.model, pretrained=not args.from_scratch, num_classes=len(varied.classes)).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * len(train))


def loss(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(model(x), y)


def correct(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return (model(x).argmax(1) == y).sum()


def plain_step(x: Tensor, y: Tensor) -> Tensor:
    optimizer.zero_grad()
    value = loss(model.train(), x, y)
    value.backward()
    optimizer.step()
    return value.detach()


@torch.no_grad()
def plain_evaluate(function: Callable[..., Tensor], *batch: Tensor) -> Tensor:
    return function(model.eval(), *batch)


step: Callable[..., Any] = plain_step
evaluate: Callable[..., Any] = plain_evaluate
if not args.plain:
    example = torch.empty(args.batch, 3, args.size, args.size), torch.empty(args.batch, dtype=torch.long)
    compiled = tc.compile(model, loss, optimizer, example, budget=args.budget)
    step, evaluate = compiled, compiled.evaluate

seconds = []
for epoch in range(1, args.epochs + 1):
    for x, y in train:
        start = time.perf_counter()
        value = float(step(x, y))
        scheduler.step()
        seconds.append(time.perf_counter() - start)
        print(f"step {len(seconds)}: loss {value:.4f}")
    print(f"epoch {epoch}: accuracy {sum(int(evaluate(correct, x, y)) for x, y in test) / held_out:.3f}")

if isinstance(step, tc.Step):
    step.close()  # which syncs, and frees the arena
torch.save(model.state_dict(), args.out)
print(f"a step took {statistics.median(seconds):.3f} s; the weights are in {args.out}")
