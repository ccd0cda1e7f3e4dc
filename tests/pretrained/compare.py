"""Compares every logit of the examples with PyTorch's: as published, then trained and exported."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import timm
import tokenizers
import torch
import transformers
from PIL import Image
from record import HERE, PROMPT, SENTENCES, normalized, padded, pixels
from safetensors.torch import load_file

ROOT = HERE.parent.parent
TOLERANCE = 1e-3


class Trial:
    """One model's folder, and its example in a scratch folder."""

    def __init__(self, tc: str, folder: Path, work: Path) -> None:
        references = json.loads((HERE / "references.json").read_text(encoding="utf-8"))
        reference = next(each for each in references if each["folder"] == folder.name)
        self.tc, self.folder, self.work, self.out = tc, folder, work, work / "run"
        self.example, self.consts = reference["example"], reference["consts"] | {"model": folder}
        self.source = (ROOT / "examples" / self.example / "model.tl").read_text(encoding="utf-8")
        self.passed = True

    def run(self, block: str, *flags: str, **consts: Any) -> torch.Tensor:
        (self.work / "model.tl").write_text(self.source, encoding="utf-8")
        settings = [f"--set={name}={value}" for name, value in (self.consts | consts).items()]
        command: list[str | Path] = [self.tc, "run", "--out", self.out, "--overwrite", *settings, *flags]
        subprocess.run(command, cwd=self.work, check=True, stdout=subprocess.DEVNULL)
        return load_file(self.out / f"{block}.safetensors")["logits"]

    def exported(self, form: str) -> str:
        folder = self.work / form
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([self.tc, "export", self.out, "--format", form, "--out", folder, "--last"], check=True)
        return str(folder)

    def compare(self, what: str, got: torch.Tensor, want: torch.Tensor, untrained: torch.Tensor | None = None) -> None:
        difference = (got - want).abs().max().item()
        self.passed &= difference < TOLERANCE
        print(
            f"{self.folder.name}, {what}: the largest difference in {got.numel():,} logits is {difference:.1e}",
            flush=True,
        )
        if untrained is not None and (got - untrained).abs().max() < 100 * TOLERANCE:
            sys.exit("training changed too little for that to show anything")

    def language_model(self, rank: int) -> None:
        self.source += "eval prompted { output(logits = net(start[none])) }\n"
        (self.work / "input.txt").write_text("It was the best of times. " * 100, encoding="utf-8")
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        ids = torch.tensor([tokenizer.encode(PROMPT, add_special_tokens=False).ids])
        published = transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=torch.float32)(ids).logits
        self.compare("as published", self.run("prompted", "--only", "prompted"), published)
        lr = 3e-3 if rank else 1e-3
        got = self.run("prompted", rank=rank, alpha=2 * rank, steps=2, batch=1, tokens=1, holdout=0.15, lr=lr)
        merged = transformers.AutoModelForCausalLM.from_pretrained(self.exported("transformers"))
        self.compare(f"trained at rank {rank}, merged", got, merged(ids).logits, published)
        del merged  # so that two copies of the model are never in memory at once
        if rank:
            adapted = peft.AutoPeftModelForCausalLM.from_pretrained(self.exported("peft"), dtype=torch.float32)
            self.compare(f"trained at rank {rank}, in peft", got, adapted(ids).logits, published)

    def resnet(self) -> None:
        images = pixels(224)
        for label, image in enumerate(images):
            (self.work / "images" / str(label)).mkdir(parents=True)
            for name in ("a.png", "b.png"):
                Image.fromarray(image.numpy()).save(self.work / "images" / str(label) / name)
        self.consts |= {"holdout": 0.5, "batch": 2}
        model = timm.create_model("resnet18").eval()
        model.load_state_dict(load_file(self.folder / "model.safetensors"))
        self.compare("as published", self.run("held_out", "--only", "held_out"), model(normalized(images)))
        got = self.run("held_out", steps=2, new_head="true", classes=10)
        trained = timm.create_model("local-dir:" + self.exported("transformers"), pretrained=True).eval()
        self.compare("trained with a new head", got, trained(normalized(images)))

    def bert(self, rank: int) -> None:
        rows = [json.dumps({"text": text, "label": "abc"[i]}) + "\n" for i, text in enumerate(SENTENCES)]
        (self.work / "rows.jsonl").write_text("".join(2 * rows), encoding="utf-8")
        self.source = self.source.replace("    report(loss", "    output(logits = logits)\n    report(loss")
        got = self.run("held_out", sentences="rows.jsonl", classes=3, holdout=0.5, batch=3, steps=2, rank=rank, lr=1e-3)
        merged = transformers.AutoModelForSequenceClassification.from_pretrained(self.exported("transformers"))
        self.passed &= merged.config.id2label == dict(enumerate("abc"))
        self.compare(f"trained at rank {rank}, merged", got, merged(**padded(self.folder)).logits)
        if rank:
            adapted = peft.AutoPeftModelForSequenceClassification.from_pretrained(
                self.exported("peft"), num_labels=3, dtype=torch.float32
            )
            self.compare(f"trained at rank {rank}, in peft", got, adapted(**padded(self.folder)).logits)


def main() -> None:
    torch.set_grad_enabled(False)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="model folders, named as in references.json")
    parser.add_argument("--tc", default="tc", help="the binary, on PATH or by its absolute path")
    parser.add_argument("--rank", type=int, default=8, help="of LoRA; 0 trains the whole model")
    options = parser.parse_args()
    passed = True
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as work:
            trial = Trial(options.tc, folder.resolve(), Path(work))
            if trial.example == "resnet18":
                trial.resnet()
            elif trial.example == "bert":
                trial.bert(options.rank)
            else:
                trial.language_model(options.rank)
            passed &= trial.passed
    sys.exit(0 if passed else f"a difference is not below {TOLERANCE}")


if __name__ == "__main__":
    main()
