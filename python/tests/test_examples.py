"""The examples, at small sizes, give the losses of their own plain PyTorch loops, and save what they have trained."""

import json
import re
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

Run = Callable[..., list[float]]


@pytest.fixture
def run(monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str], tmp_path: Path) -> Run:
    """Runs an example in a temporary folder, and returns the losses and accuracies that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(example: str, *arguments: str) -> list[float]:
        monkeypatch.setattr(sys, "argv", [example, *arguments])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / example))
        return [float(number) for number in re.findall(r"(?:loss|accuracy) (\S+)", capsys.readouterr().out)]

    return run


def test_chat(run: Run) -> None:
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained("small")
    config = LlamaConfig(vocab_size=len(tokenizer), hidden_size=16, intermediate_size=16, num_hidden_layers=1,
                         num_attention_heads=2, tie_word_embeddings=True, initializer_range=0.3)
    LlamaForCausalLM(config).save_pretrained("small")
    talks = [[{"role": "user", "content": f"Count to {n}."}, {"role": "assistant", "content": str(list(range(n)))}]
             for n in (2, 3, 4, 5, 3, 20)]  # the last needs a second length
    Path("talks.jsonl").write_text("".join(json.dumps({"messages": talk}) + "\n" for talk in talks))

    common = "chat.py", "talks.jsonl", "--model=small", "--batch=2"
    expected = run(*common, "--plain", "--out=plain")
    assert run(*common, "--budget=min") == pytest.approx(expected, rel=1e-4) and len(expected) == 3
    saved = (load_file(f"{folder}/adapter_model.safetensors") for folder in ("adapter", "plain"))
    torch.testing.assert_close(*saved, rtol=0, atol=1e-4)


def test_images(run: Run) -> None:
    torch.manual_seed(0)
    for i in range(20):
        Path(f"images/{i % 2}").mkdir(parents=True, exist_ok=True)
        pixels = torch.randint(128, (40, 40, 3), dtype=torch.uint8) + 100 * (i % 2)
        Image.fromarray(pixels.numpy()).save(f"images/{i % 2}/{i}.png")

    common = "images.py", "images", "--model=test_vit", "--from-scratch", "--size=160", "--batch=8"
    expected = run(*common, "--plain", "--out=plain.pt")
    assert run(*common) == pytest.approx(expected, abs=1e-3) and len(expected) == 3
    trained, plain = torch.load("weights.pt"), torch.load("plain.pt")
    torch.testing.assert_close(trained["head.weight"], plain["head.weight"], rtol=0, atol=1e-4)
