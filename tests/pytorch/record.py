"""Writes the .pt2 fixtures of this folder, and PyTorch's results for them. Run it after changing a model or a case."""

import contextlib
import copy
import json
import re
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import models
import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram, export
from torch.nn import functional as F

HERE = Path(__file__).parent.resolve()
LINES = (HERE / "operators.txt").read_text().splitlines()
CASES = {number: line for number, line in enumerate(LINES, 1) if line and not line.startswith("#")}


def digest(x: Tensor) -> Tensor:
    """One number that depends on each element and its place. pytorch_test.go has the same function."""
    return (x.float().flatten() * torch.cos(0.3 + 0.7 * torch.arange(x.numel()))).sum()


class Operators(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = {"x": (3, 4), "y": (3, 4), "v": (4,), "image": (2, 4, 5, 6), "w1": (4, 4, 2),
                  "w2": (4, 2, 3, 3), "w3": (2, 1, 2, 2, 2)}
        self.floats = nn.ParameterDict({name: torch.randn(shape) for name, shape in shapes.items()})
        self.floats["u"] = 0.1 + 0.8 * torch.rand(3, 4)
        self.layers = nn.ModuleDict({
            "lstm": nn.LSTM(6, 3, 2, bidirectional=True, batch_first=True, proj_size=2),
            "gru": nn.GRU(6, 2, bias=False),
            "rnn": nn.RNN(6, 2), "lstm_cell": nn.LSTMCell(4, 2), "gru_cell": nn.GRUCell(4, 2),
            "rnn_cell": nn.RNNCell(4, 2)})
        self.ids, self.mask = torch.randint(3, (3, 4)), torch.rand(3, 4) < 0.6

    def forward(self) -> list[list[Tensor]]:
        results = []
        for case in CASES.values():
            names: dict[str, Any] = dict(self.floats, **self.layers, ids=self.ids, mask=self.mask, torch=torch, F=F)
            statements, _, last = case.rpartition("; ")
            exec(statements, names)  # noqa: S102 (the cases are code)
            value = eval(f"[{last}]", names)
            results.append(value[0] if isinstance(value[0], list) else value)
        return results


def save(program: ExportedProgram, name: str) -> None:
    """Saves an archive without this machine's paths, and with its JSON compressed."""
    path = HERE / name
    torch.export.save(program, path)
    with zipfile.ZipFile(path) as archive:
        records = {record: archive.read(record) for record in archive.namelist() if "serialization_id" not in record}
    with zipfile.ZipFile(path, "w") as archive:
        for record, data in records.items():
            if record.endswith(".json"):
                data = re.sub(rb'[^"]*/site-packages/', b"/site-packages/", data.replace(bytes(HERE) + b"/", b""))
            method = zipfile.ZIP_DEFLATED if record.endswith(".json") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(record), data, method, compresslevel=9)


def operator_results(model: nn.Module) -> list[dict[str, object]]:
    expected: list[dict[str, object]] = []
    for number, results in zip(CASES, model()):
        total = sum(digest(y) * (1 + i / 8) for i, y in enumerate(results)) + 0 * model.floats.v.sum()
        gradients = torch.autograd.grad(total, list(model.parameters()), retain_graph=True, materialize_grads=True)
        expected.append({"line": number, "values": [digest(y).item() for y in results],
                         "gradient": sum(digest(g).item() for g in gradients)})
    return expected


def differentiable(program: ExportedProgram) -> nn.Module:
    """A decomposed program as a module, with another spelling of `copy`, for which PyTorch has no gradient."""
    module = program.module()
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy.default):
        node.target = copied
    module.recompile()
    return module


def copied(x: Tensor, source: Tensor) -> Tensor:
    return source.to(x.dtype).expand_as(x).clone()


def training_results(net: nn.Module) -> list[float]:
    """Three losses on a batch of another size than the example's, and then the batch norm's variances."""
    ids, losses = (torch.arange(15).view(3, 5) * 7) % 16, []
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        loss = F.cross_entropy(net(ids, 1)["logits"].transpose(1, 2), ids.flip(1))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [*losses, *net.get_buffer("blocks.1.running_var").tolist()]


def main() -> None:
    torch.manual_seed(0)
    operators, net, example = Operators(), models.Net(), (torch.zeros(2, 6, dtype=torch.long), 1)
    dynamic = [{0: Dim("batch", max=4096), 1: Dim.DYNAMIC}, None]
    save(export(operators, ()), "operators.pt2")
    save(export(net, example, dynamic_shapes=dynamic), "net.pt2")
    save(export(copy.deepcopy(net).eval(), example), "net_eval.pt2")
    with torch.device("meta"):
        save(export(models.Net(), (example[0].to("meta"), 1), dynamic_shapes=dynamic), "net_meta.pt2")
    # Decomposing drops `detach` and `no_grad`, so these two have results of their own.
    core = export(operators, ()).run_decompositions()
    net_core = export(copy.deepcopy(net), example, dynamic_shapes=dynamic).run_decompositions()
    save(core, "core.pt2")
    save(net_core, "net_core.pt2")
    with mock.patch("torch.no_grad", contextlib.nullcontext):
        without_no_grad = training_results(copy.deepcopy(net))
    expected = {
        "operators": {"operators.pt2": operator_results(operators),
                      "core.pt2": operator_results(differentiable(core))},
        "training": {"net.pt2": training_results(net), "net_core.pt2": without_no_grad},
        "evaluation": net.eval()((torch.arange(15).view(3, 5) * 7) % 16)["size"].item(),
    }
    (HERE / "expected.json").write_text(json.dumps(expected).replace("}, ", "},\n") + "\n")
    x = (torch.ones(64),)
    save(export(models.Noisy(), x, dynamic_shapes=[{0: Dim.AUTO}]), "noisy.pt2")
    save(export(models.Noisy().eval(), x), "noisy_eval.pt2")
    save(export(models.Exotic(), x), "exotic.pt2")
    save(export(models.Impossible(), x), "impossible.pt2")


if __name__ == "__main__":
    main()
