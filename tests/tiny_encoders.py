"""Tiny random checkpoints in each published layout. None of them needs the network."""

import math
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch import Tensor, nn

from amr_core.encoders.builtin.adapter import Adapter, AdapterConfig
from amr_core.runtime.weights import save_weights

WIDTH = 16
WORDS = "<unk> <pad> <s> </s> a dog barks rain falls on the roof someone laughs music plays"
BERT = {
    "vocab_size": 32,
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "intermediate_size": 24,
    "max_position_embeddings": 514,
}
HTSAT = {
    "patch_embeds_hidden_size": 8,
    "hidden_size": 64,
    "depths": [1, 2, 2, 2],
    "num_attention_heads": [1, 2, 2, 4],
}


def write_checkpoint(name: str, folder: Path, seed: int = 0) -> Path:
    """Fill a new folder with what `load_encoder(name, folder)` needs; return the weights' file."""
    torch.manual_seed(seed)
    folder.mkdir()
    write_tokenizer(folder)
    return WRITERS[name](folder)


def write_tokenizer(folder: Path) -> None:
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(WORDS.split())}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("</s>", 3), ("<s>", 2))
    tokenizer.save(str(folder / "tokenizer.json"))


def noise(*shape: int) -> Tensor:
    return torch.randn(shape) / math.sqrt(math.prod(shape[1:]) if shape[1:] else 100)


def shaken(model: nn.Module) -> nn.Module:
    """As initialised, biases are zero and the output hardly depends on the input."""
    for parameter in model.parameters():
        parameter.data += 0.5 * noise(*parameter.shape)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.running_var.fill_(400)  # of values in dB
    return model.eval()


def named(prefix: str, part: nn.Module | dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = shaken(part).state_dict() if isinstance(part, nn.Module) else part
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def saved(content: object, path: Path) -> Path:
    torch.save(content, path)
    return path


def original_htsat(model: nn.Module | None = None) -> dict[str, Tensor]:
    """The tensors of transformers' audio encoder, under the names that the original code gives."""
    config = transformers.ClapAudioConfig(**HTSAT)
    tensors = (model or shaken(transformers.ClapAudioModel(config).audio_encoder)).state_dict()
    for name in [name for name in tensors if ".query." in name]:
        parts = [tensors.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        tensors[name.replace("query", "qkv")] = torch.cat(parts)
    for stock, original in [
        ("batch_norm", "bn0"),
        ("layernorm_before", "norm1"),
        ("layernorm_after", "norm2"),
        ("attention.self", "attn"),
        ("attention.output.dense", "attn.proj"),
        ("intermediate.dense", "mlp.fc1"),
        ("output.dense", "mlp.fc2"),
    ]:
        tensors = {name.replace(stock, original): tensor for name, tensor in tensors.items()}
    return tensors | {"logmel_extractor.melW": torch.eye(64).repeat_interleave(9, 0)[:513] / 9}


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.Identity(), nn.Linear(WIDTH, outputs))


def flam(folder: Path) -> Path:
    tensors = {
        "aed_logit_scale": torch.tensor(2.0),
        **named("audio_branch", original_htsat()),
        **named("audio_projection", mlp(64, WIDTH)),
        **named("text_branch", transformers.RobertaModel(transformers.RobertaConfig(**BERT))),
        **named("text_projection", mlp(WIDTH, WIDTH)),
        **named("fc_per_text_logit_scale", mlp(WIDTH, 1)),
        **named("fc_per_text_logit_bias", mlp(WIDTH, 1)),
    }
    return saved(tensors, folder / "open_flam_oct17.pth")


def laion_clap(folder: Path) -> Path:
    config = transformers.ClapConfig(text_config=BERT, audio_config=HTSAT, projection_dim=24)
    shaken(transformers.ClapModel(config)).save_pretrained(folder)
    front = transformers.ClapFeatureExtractor(frequency_min=50, truncation="rand_trunc")
    front.save_pretrained(folder)
    return folder / "model.safetensors"


def ms_clap(folder: Path) -> Path:
    def projection(inputs: int) -> nn.Module:
        first, second = nn.Linear(inputs, 24, bias=False), nn.Linear(24, 24, bias=False)
        return nn.ModuleDict({"linear1": first, "linear2": second, "layer_norm": nn.LayerNorm(24)})

    gpt2 = transformers.GPT2Model(transformers.GPT2Config(n_embd=WIDTH, n_layer=1, n_head=1))
    tensors = {
        "logit_scale": torch.tensor(3.0),
        **named("audio_encoder.base.htsat", original_htsat()),
        **named("audio_encoder.base.htsat.head", nn.Linear(5, 5)),
        **named("audio_encoder.projection", projection(64)),
        **named("caption_encoder.base", gpt2),
        **named("caption_encoder.base.h.0.attn", {"bias": torch.ones(1, 1, 8, 8)}),
        **named("caption_encoder.projection", projection(WIDTH)),
    }
    return saved({"model": tensors}, folder / "CLAP_weights_2023.pth")


def layers(**parts: nn.Module) -> dict[str, Tensor]:
    """Tensors by module, with a double underscore for each dot."""
    return {k.replace("__", "."): v for k, v in shaken(nn.ModuleDict(parts)).state_dict().items()}


def m2d_clap(folder: Path) -> Path:
    def block() -> dict[str, Tensor]:
        return layers(
            norm1=nn.LayerNorm(WIDTH),
            attn__qkv=nn.Linear(WIDTH, 3 * WIDTH),
            attn__proj=nn.Linear(WIDTH, WIDTH),
            norm2=nn.LayerNorm(WIDTH),
            mlp__fc1=nn.Linear(WIDTH, 24),
            mlp__fc2=nn.Linear(24, WIDTH),
        )

    audio = {
        "cls_token": noise(1, 1, WIDTH),
        "pos_embed": noise(1, 1 + 5 * 62, WIDTH),
        "norm_stats": torch.tensor([-7.3, 4.4]),
        "audio_proj.sem_token": noise(1, 1, WIDTH),
        **layers(
            patch_embed__proj=nn.Conv2d(1, WIDTH, 16, 16),
            norm=nn.LayerNorm(WIDTH),
            audio_proj__norm=nn.LayerNorm(WIDTH),
        ),
        **named("blocks.0", block()),
        **named("blocks.1", block()),
        **named("audio_proj.sem_blocks.0", block()),
    }
    bert = transformers.BertModel(transformers.BertConfig(**BERT))
    tensors = named("backbone", audio) | named("text_encoder.text_encoder", bert)
    return saved({"model": tensors, "args": Namespace(epochs=30)}, folder / "checkpoint-30.pth")


def beats(folder: Path) -> Path:
    cfg = {
        "input_patch_size": 16,
        "embed_dim": 8,
        "conv_bias": False,
        "encoder_embed_dim": WIDTH,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_embed_dim": 24,
        "conv_pos": 8,
        "conv_pos_groups": 2,
        "num_buckets": 32,
        "max_distance": 80,
        "deep_norm": True,
    }
    tensors = layers(
        patch_embedding=nn.Conv2d(1, 8, 16, 16, bias=False),
        layer_norm=nn.LayerNorm(8),
        post_extract_proj=nn.Linear(8, WIDTH),
        encoder__layer_norm=nn.LayerNorm(WIDTH),
    )
    position = {"weight_g": noise(1, 1, 8), "weight_v": noise(WIDTH, 8, 8), "bias": noise(WIDTH)}
    tensors |= named("encoder.pos_conv.0", position)
    for index in range(2):
        layer = layers(
            **{f"self_attn__{p}_proj": nn.Linear(WIDTH, WIDTH) for p in ("q", "k", "v", "out")},
            self_attn__grep_linear=nn.Linear(8, 8),
            self_attn__relative_attention_bias=nn.Embedding(32, 2),
            self_attn_layer_norm=nn.LayerNorm(WIDTH),
            fc1=nn.Linear(WIDTH, 24),
            fc2=nn.Linear(24, WIDTH),
            final_layer_norm=nn.LayerNorm(WIDTH),
        )
        layer["self_attn.grep_a"] = torch.ones(1, 2, 1, 1)
        tensors |= named(f"encoder.layers.{index}", layer)
    config = transformers.T5Config(
        vocab_size=32, d_model=WIDTH, d_kv=8, d_ff=24, num_layers=1, num_heads=2
    )
    transformers.T5Model(config).save_pretrained(folder / "t5-base")
    write_tokenizer(folder / "t5-base")
    return saved({"cfg": cfg, "model": tensors}, folder / "BEATs_iter3_plus_AS2M.pt")


def pe_a_frame(folder: Path) -> Path:
    special = {f"{kind}_token_id": 1 for kind in ("pad", "bos", "eos", "cls", "sep")}
    audio = {
        "dac_config": {"model_type": "dac", "encoder_hidden_size": 1, "codebook_dim": 8},
        "hidden_size": WIDTH,
        "intermediate_size": 24,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "head_dim": 8,
    }
    text = BERT | special | {"model_type": "modernbert"}
    config = transformers.PeAudioConfig(text_config=text, audio_config=audio)
    model = shaken(transformers.PeAudioFrameLevelModel(config))
    model.text_audio_logit_scale.data.fill_(0.5)
    model.save_pretrained(folder)
    return folder / "model.safetensors"


def coarse(folder: Path) -> Path:
    config = AdapterConfig(
        "microsoft/resnet-50", "sentence-transformers/all-MiniLM-L6-v2", 3072, 384, WIDTH
    )
    save_weights(
        path := folder / "encoder.safetensors",
        "encoder",
        asdict(config),
        Adapter(config).state_dict(),
    )
    return path


WRITERS = {
    writer.__name__.replace("_", "-"): writer
    for writer in (coarse, flam, laion_clap, ms_clap, m2d_clap, beats, pe_a_frame)
}
