"""Small instances of common architectures, each with a loss and a batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VOCAB, ROWS, LENGTH = 64, 3, 10


class Case(NamedTuple):
    model: nn.Module
    loss: Callable[..., Any]
    batch: tuple[Tensor, ...]


def tokens(length: int = LENGTH) -> tuple[Tensor, Tensor, Tensor]:
    """Rows of different lengths: their ids, their padding mask and their labels."""
    ids = torch.randint(3, VOCAB, (ROWS, length))
    mask = (torch.arange(length) < torch.tensor([length, length - 3, length // 2])[:, None]).long()
    return ids, mask, ids.masked_fill(mask == 0, -100)


def labelled(model: nn.Module, ids: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
    return model(input_ids=ids, attention_mask=mask, labels=labels).loss


def classified(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(model(x), y)


def images(size: int) -> tuple[Tensor, Tensor]:
    return torch.randn(ROWS + 1, 3, size, size), torch.randint(5, (ROWS + 1,))


def gpt2() -> Case:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=VOCAB, n_positions=32, n_embd=32, n_layer=2, n_head=4, resid_pdrop=0, embd_pdrop=0,
                        attn_pdrop=0, bos_token_id=0, eos_token_id=0)
    return Case(GPT2LMHeadModel(config), labelled, tokens())


DECODER = {"vocab_size": VOCAB, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
           "num_attention_heads": 4, "num_key_value_heads": 2}


def llama() -> Case:
    from transformers import LlamaConfig, LlamaForCausalLM

    return Case(LlamaForCausalLM(LlamaConfig(**DECODER)), labelled, tokens())


def llama_lora() -> Case:
    from peft import LoraConfig, get_peft_model

    model, loss, batch = llama()
    return Case(get_peft_model(model, LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")), loss, batch)


def qwen3() -> Case:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    return Case(Qwen3ForCausalLM(Qwen3Config(**DECODER, head_dim=8, tie_word_embeddings=True)), labelled, tokens())


ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4,
               "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def bert() -> Case:
    from transformers import BertConfig, BertForMaskedLM

    config = BertConfig(vocab_size=VOCAB, max_position_embeddings=32, **ENCODER)
    return Case(BertForMaskedLM(config), labelled, tokens())


def t5() -> Case:
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=VOCAB, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4, dropout_rate=0.0,
                      decoder_start_token_id=0)
    return Case(T5ForConditionalGeneration(config), labelled, tokens()[:2] + tokens(7)[2:])


def whisper() -> Case:
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    config = WhisperConfig(
        vocab_size=VOCAB, num_mel_bins=8, d_model=32, encoder_layers=2, decoder_layers=2, encoder_attention_heads=4,
        decoder_attention_heads=4, encoder_ffn_dim=48, decoder_ffn_dim=48, max_source_positions=12,
        max_target_positions=16, pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1,
        begin_suppress_tokens=None)

    def loss(model: nn.Module, sound: Tensor, labels: Tensor) -> Tensor:
        return model(input_features=sound, labels=labels).loss

    return Case(WhisperForConditionalGeneration(config), loss, (torch.randn(ROWS, 8, 24), tokens()[2]))


def vit() -> Case:
    from transformers import ViTConfig, ViTForImageClassification

    def loss(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return model(pixel_values=x, labels=y).loss

    config = ViTConfig(image_size=16, patch_size=4, num_labels=5, **ENCODER)
    return Case(ViTForImageClassification(config), loss, images(16))


def from_timm(name: str, size: int, **options: object) -> Case:
    import timm

    return Case(timm.create_model(name, num_classes=5, **options), classified, images(size))


def resnet() -> Case:
    return from_timm("resnet10t", 64, channels=(8, 16, 16, 32), zero_init_last=False)


def mobilenet_v3() -> Case:
    return from_timm("mobilenetv3_small_050", 64)


def convnext() -> Case:
    return from_timm("convnext_atto", 32, depths=(1, 1, 1, 1), dims=(8, 16, 16, 32), ls_init_value=0.5)


def swin() -> Case:
    return from_timm("swin_tiny_patch4_window7_224", 32, img_size=32, window_size=4, embed_dim=8, depths=(2, 2),
                     num_heads=(2, 2), drop_path_rate=0.0)


def lstm() -> Case:
    def loss(model: nn.ModuleDict, ids: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        y, (_, cell) = model["lstm"](model["embed"](ids))
        return F.cross_entropy(model["head"](y).transpose(1, 2), labels) + cell.square().mean()

    layer = nn.LSTM(8, 12, num_layers=2, batch_first=True, bidirectional=True)
    model = nn.ModuleDict({"embed": nn.Embedding(VOCAB, 8), "lstm": layer, "head": nn.Linear(24, VOCAB)})
    return Case(model, loss, tokens())


def transformer() -> Case:
    def loss(model: nn.Module, source: Tensor, mask: Tensor, target: Tensor) -> Tensor:
        y = model(source, target, tgt_mask=nn.Transformer.generate_square_subsequent_mask(7), tgt_is_causal=True,
                  src_key_padding_mask=mask == 0, memory_key_padding_mask=mask == 0)
        return F.mse_loss(y, target.roll(1, 1))

    model = nn.Transformer(16, 4, 2, 2, 24, dropout=0.0, batch_first=True)
    return Case(model, loss, (torch.randn(ROWS, LENGTH, 16), tokens()[1], torch.randn(ROWS, 7, 16)))


ARCHITECTURES = [gpt2, llama, llama_lora, qwen3, bert, t5, whisper, vit, resnet, mobilenet_v3, convnext, swin, lstm,
                 transformer]
