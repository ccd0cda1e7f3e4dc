"""Write cases.json: a small vocabulary, and the ids that Hugging Face's tokenizers gives with it."""

import json
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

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
} | {
    f"{behavior}, invert {invert}": byte_level(
        split("[ a']") | {"behavior": behavior, "invert": invert}, regex=False
    )
    for behavior in ("Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext")
    for invert in (False, True)
}


def char_map() -> bytes:
    """SentencePiece's table for a few replacements."""
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("A0\t20\nB2\t32\n65 301\tE9\n2167\t56 49 49 49\n3000\t20\n1C\t\nA\t20\n")
        rules.flush()
        spec = sentencepiece_model_pb2.NormalizerSpec()
        spec.ParseFromString(sentencepiece.SentencePieceNormalizer(rule_tsv=rules.name).serialized_normalizer_spec())
    return bytes(spec.precompiled_charsmap)


def whole(model: Any, trainer: Any, **steps: Any) -> dict[str, Any]:
    """A tokenizer with a model of its own, which has not seen every letter."""
    tokenizer = tokenizers.Tokenizer(model)
    for name, step in steps.items():
        setattr(tokenizer, name, step)
    tokenizer.train_from_iterator(TEXTS[:3] + ["the cats", "naive cafe aa"], trainer)
    tokenizer.add_special_tokens(["<|end|>"])
    return dict(json.loads(tokenizer.to_str()))


def other_models() -> dict[str, dict[str, Any]]:
    special = {"special_tokens": ["<unk>", "<pad>", "<s>", "</s>"], "show_progress": False}
    bert = whole(
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=10),
        trainers.WordPieceTrainer(vocab_size=90, **special),
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("</s>", 3), ("<s>", 2)),
        decoder=decoders.WordPiece(),
    )
    t5 = whole(
        models.Unigram(),
        trainers.UnigramTrainer(unk_token="<unk>", **special),
        normalizer=normalizers.Sequence(
            [normalizers.Precompiled(char_map()), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
        ),
        pre_tokenizer=pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]),
        post_processor=processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 3)]),
        decoder=decoders.Metaspace(),
    )
    llama = whole(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        trainers.BpeTrainer(max_token_length=5, **special),
        normalizer=normalizers.Sequence([normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]),
        post_processor=processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 2)]),
        decoder=decoders.Sequence(
            [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
        ),
    )
    # Without the first byte of an emoji, so that some letters stay unknown.
    fallback, vocabulary = [f"<0x{b:02X}>" for b in range(0xF0)], llama["model"]["vocab"]
    vocabulary |= {token: len(vocabulary) + i for i, token in enumerate(["<|end|>", *fallback])}
    first = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "first", "split": False}
    plain = [{"type": name} for name in ("NFKD", "StripAccents", "Lowercase")]
    strip = {"type": "Strip", "strip_left": True, "strip_right": True}
    spelled = t5["model"]["vocab"] + [[token, 0.0] for token in ["<|end|>", *fallback]]
    return {
        "BERT": bert,
        "T5": t5,
        "Llama 2": llama,
        "Mistral": llama | {"normalizer": None, "pre_tokenizer": first},
        "Unigram with bytes": t5 | {"model": t5["model"] | {"byte_fallback": True, "vocab": spelled}},
        "words": bert
        | {"normalizer": {"type": "Sequence", "normalizers": [*plain, strip]}, "pre_tokenizer": {"type": "Whitespace"}},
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
    for name, changes in (VARIANTS | other_models()).items():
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
