"""Write cases.json: a small vocabulary, and the ids that Hugging Face's tokenizers gives with it."""

import json
from pathlib import Path
from typing import Any

import tokenizers  # type: ignore[import-not-found, import-untyped, unused-ignore]

TEXTS = [
    "",
    "It's the cat's; they'LL say 'we've   gone'.\n\n  Then?!\r\n\tno  ",
    "12345 apples, 3.14 or x\u00b2 and \u0663\u0664 \u2167\n \n",
    "na\u00efve caf\u00e9 cafe\u0301\u00a0\u00a0d'\u017f \u65e5\u672c\u8a9e\u3002\u3000\ud55c\uad6d\uc5b4",
    "\U0001f600 \U0001f469\u200d\U0001f467 aaaaaaaaaaa\x00\x1c\x85",
    "a<|end|>b <|end|>x <|en  <mask>  the<|end|>",
]
LLAMA = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_level(
    *before: dict[str, Any], regex: bool = True, prefix: bool = False
) -> dict[str, Any]:
    last = {
        "type": "ByteLevel",
        "add_prefix_space": prefix,
        "trim_offsets": True,
        "use_regex": regex,
    }
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*before, last]}}


def split(pattern: str) -> dict[str, Any]:
    return {
        "type": "Split",
        "pattern": {"Regex": pattern},
        "behavior": "Isolated",
        "invert": False,
    }


VARIANTS = {
    "GPT-2": byte_level(),
    "prefix space": byte_level(prefix=True),
    "SmolLM2": byte_level({"type": "Digits", "individual_digits": True}),
    "whole numbers": byte_level({"type": "Digits", "individual_digits": False}),
    "Llama 3": byte_level(split(LLAMA), regex=False),
    "Qwen": byte_level(split(LLAMA.replace("{1,3}", "")), regex=False)
    | {"normalizer": {"type": "NFC"}},
}


def main() -> None:
    # Trained on unsplit text, so that a wrong split changes the ids.
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=False
    )
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator(
        [text[i : i + 3] for text in TEXTS for i in range(len(text))], trainer
    )
    tokenizer.add_special_tokens(["<|end|>", "<|end|>x"])
    tokenizer.add_tokens([tokenizers.AddedToken("<mask>", lstrip=True, rstrip=True)])
    base = json.loads(tokenizer.to_str())
    variants = {}
    for name, changes in VARIANTS.items():
        variant = tokenizers.Tokenizer.from_str(json.dumps(base | changes))
        variants[name] = {
            "changes": changes,
            "ids": [variant.encode(text).ids for text in TEXTS],
        }
    cases = {"base": base, "texts": TEXTS, "variants": variants}
    Path(__file__).with_name("cases.json").write_text(
        json.dumps(cases, separators=(",", ":")) + "\n"
    )


if __name__ == "__main__":
    main()
