"""Records what transformers and timm compute, for tests/pretrained_test.go.

    python tests/pretrained/record.py DIR

DIR holds the folders of the published models. The tiny models beside this file are made again.
"""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
PROMPT = "Alan Turing, café 語 🙂, theorized that computers would one day"
SAMPLES = 300
SENTENCES = [PROMPT, "One day.", "Computers would theorize, Alan"]
TINY_RESNET = {"depths": [1, 2, 1, 1], "widths": [4, 4, 8, 8], "classes": 5, "size": 40}


def pixels(size: int) -> torch.Tensor:
    """Two images of rings, by the formula that the Go test also has."""
    n, y, x, c = torch.meshgrid(*(torch.arange(k) for k in (2, size, size, 3)), indexing="ij")
    return ((x * x + (n + 1) * y * y) // 40 + 70 * c).remainder(256).to(torch.uint8)


def normalized(images: torch.Tensor) -> torch.Tensor:
    mean, std = torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN), torch.tensor(timm.data.IMAGENET_DEFAULT_STD)
    return ((images / 255 - mean) / std).permute(0, 3, 1, 2)


def tiny_resnet() -> Any:
    return timm.models.ResNet(
        timm.models.resnet.BasicBlock, TINY_RESNET["depths"], TINY_RESNET["classes"], channels=TINY_RESNET["widths"]
    )


def scramble(model: Any) -> Any:
    """Moves every tensor off its initial value, so that none can be left out unnoticed."""
    for name, value in model.state_dict().items():
        if value.is_floating_point():
            value.normal_(0, 0.3) if value.ndim > 1 or name.endswith(("bias", "mean")) else value.uniform_(0.5, 1.5)
    return model


def make_tiny_models() -> None:
    torch.manual_seed(0)
    coder = tokenizers.ByteLevelBPETokenizer()
    coder.train_from_iterator(
        [PROMPT], vocab_size=280, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False
    )
    shared = {"vocab_size": 280, "bos_token_id": 0, "eos_token_id": 0}
    gpt2 = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=16, n_positions=96, **shared)
    llama = transformers.LlamaConfig(
        num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, hidden_size=16, intermediate_size=24,
        tie_word_embeddings=False, **shared,
    )
    for name, config, dtype, shard in [
        ("tiny-gpt2", gpt2, torch.float16, "1MB"),
        ("tiny-llama", llama, torch.bfloat16, "16KB"),
    ]:
        model = scramble(transformers.AutoModelForCausalLM.from_config(config))
        model.to(dtype).save_pretrained(HERE / name, max_shard_size=shard)
        (HERE / name / "generation_config.json").unlink()
        coder.save(str(HERE / name / "tokenizer.json"), pretty=False)
    (HERE / "tiny-resnet").mkdir(exist_ok=True)
    save_file(scramble(tiny_resnet()).half().state_dict(), HERE / "tiny-resnet" / "model.safetensors")


def make_tiny_bert() -> None:
    """An encoder, under the names that bert-base-uncased has."""
    torch.manual_seed(0)
    coder = tokenizers.BertWordPieceTokenizer()
    coder.train_from_iterator(SENTENCES, vocab_size=80, min_frequency=1, show_progress=False)
    sep, cls = ((token, coder.token_to_id(token)) for token in ("[SEP]", "[CLS]"))
    coder.post_processor = tokenizers.processors.BertProcessing(sep, cls)
    config = transformers.BertConfig(
        vocab_size=80, hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24,
        max_position_embeddings=128, architectures=["BertForMaskedLM"],
    )
    config.save_pretrained(HERE / "tiny-bert")
    coder.save(str(HERE / "tiny-bert" / "tokenizer.json"), pretty=False)
    tensors = scramble(transformers.BertModel(config)).half().state_dict()
    old = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in tensors.items()
    }
    save_file(old | {"cls.predictions.bias": torch.zeros(80)}, HERE / "tiny-bert" / "model.safetensors")


def reference(folder: Path, example: str, consts: dict[str, Any], logits: torch.Tensor) -> dict[str, Any]:
    stride = logits.numel() // SAMPLES + 1
    return {
        "folder": folder.name,
        "example": example,
        "consts": {name: value if isinstance(value, str) else json.dumps(value) for name, value in consts.items()},
        "shape": list(logits.shape),
        "stride": stride,
        "logits": [round(x, 5) for x in logits.flatten()[::stride].tolist()],
    }


def language_model(folder: Path) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    coder = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = torch.tensor([coder.encode(PROMPT, add_special_tokens=False).ids])
    continued = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=30, do_sample=False)[0].tolist()
    assert len(continued) == ids.shape[1] + 30, "the model ended its text early"
    consts = {"prompt": PROMPT, "tokens": 30, "temperature": 0, "context": 80}
    text = coder.decode(continued, skip_special_tokens=False)
    return reference(folder, model.config.model_type, consts, model(ids).logits) | {"tokens": continued, "text": text}


def padded(folder: Path) -> dict[str, torch.Tensor]:
    coder = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    coder.enable_padding()
    rows = coder.encode_batch(SENTENCES)
    return {
        "input_ids": torch.tensor([row.ids for row in rows]),
        "attention_mask": torch.tensor([row.attention_mask for row in rows]),
    }


def bert(folder: Path) -> dict[str, Any]:
    """The head is new, so what stands for the logits is the pooler's result."""
    model = transformers.BertModel.from_pretrained(folder, dtype=torch.float32)
    return reference(folder, "bert", {}, model(**padded(folder)).pooler_output) | {"sentences": SENTENCES}


def resnet(folder: Path, model: Any, consts: dict[str, Any]) -> dict[str, Any]:
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return reference(folder, "resnet18", consts | {"new_head": False}, model.eval()(normalized(pixels(consts["size"]))))


def main(published: Path) -> None:
    torch.set_grad_enabled(False)
    make_tiny_models()
    make_tiny_bert()
    references = [
        language_model(HERE / "tiny-gpt2"),
        language_model(HERE / "tiny-llama"),
        resnet(HERE / "tiny-resnet", tiny_resnet(), TINY_RESNET),
        language_model(published / "distilgpt2"),
        language_model(published / "gpt2"),
        language_model(published / "SmolLM2-135M-Instruct"),
        resnet(published / "resnet18.a1_in1k", timm.create_model("resnet18"), {"classes": 1000, "size": 224}),
        bert(HERE / "tiny-bert"),
        bert(published / "all-MiniLM-L6-v2"),
        bert(published / "bert-base-uncased"),
    ]
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in references)
    (HERE / "references.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
