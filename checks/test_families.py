"""Every family agrees with transformers at every position, from every layout of its files."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten
from mlx_lm.utils import load_model

from bench import client
from bench.engines import Rufous
from bench.server import serving
from fixtures.tiny_configs import FAMILIES, Config
from fixtures.tiny_families import published, random_network
from fixtures.tiny_files import reference, write_folder, write_gguf, write_tokenizer

TOLERANCE = 1e-3


def changed(family: str, **settings: Any) -> Config:
    return FAMILIES[family] | settings


def rescaled(family: str, **settings: Any) -> Config:
    return changed(family, rope_scaling=FAMILIES[family]["rope_scaling"] | settings)


# llama.cpp's converter drops Phi's factor on cosines and sines, and derives its own.
DERIVED_MSCALE = math.sqrt(1 + math.log(2048 / 512, 512))
CONVERTIBLE = FAMILIES | {
    "phimoe": rescaled("phimoe", short_mscale=DERIVED_MSCALE, long_mscale=DERIVED_MSCALE),
    "llama with biases and linear RoPE": changed(
        "llama", attention_bias=True, rope_scaling={"type": "linear", "factor": 3.0}
    ),
    "qwen3_5 with wider values": changed("qwen3_5", linear_value_head_dim=32),
    "gemma4 without experts": changed(
        "gemma4",
        enable_moe_block=False,
        num_experts=None,
        top_k_experts=None,
        attention_k_eq_v=False,
        num_global_key_value_heads=None,
    ),
}
# Settings that a GGUF does not hold.
UNCONVERTIBLE = {
    "mixtral with a window": changed("mixtral", sliding_window=50),
    "phimoe with a wide margin": changed("phimoe", router_jitter_noise=0.3),
    "olmoe renormalised": changed("olmoe", norm_topk_prob=True),
    "qwen3_moe not renormalised": changed("qwen3_moe", norm_topk_prob=False),
    "qwen3_moe with YaRN's own factor": rescaled("qwen3_moe", attention_factor=0.9),
    "deepseek_v3 rotating halves": changed("deepseek_v3", rope_interleave=False),
    "deepseek_v3 with unequal gains": rescaled("deepseek_v3", mscale=1.3, mscale_all_dim=0.7),
    "glm_moe_dsa with indexers by period": changed(
        "glm_moe_dsa", indexer_types=None, index_topk_freq=2, index_skip_topk_offset=2
    ),
    "gpt_oss with other clamps": changed("gpt_oss", swiglu_limit=3.0, swiglu_alpha=1.2),
}
CONFIGS = CONVERTIBLE | UNCONVERTIBLE


@cache
def network_and_reference(name: str) -> tuple[Any, dict[str, list[float]]]:
    network = random_network(CONFIGS[name])
    return network, reference(network)


def as_saved(name: str, folder: Path, original_format: bool = True) -> Path:
    network_and_reference(name)[0].save_pretrained(folder, save_original_format=original_format)
    write_tokenizer(folder)
    return folder


def as_fused(name: str, folder: Path) -> Path:
    return as_saved(name, folder, original_format=False)


def as_published(name: str, folder: Path) -> Path:
    write_folder(folder, *published(CONFIGS[name], network_and_reference(name)[0]), shards=2)
    return folder


def as_gguf(name: str, folder: Path) -> Path:
    return write_gguf(as_published(name, folder), "f32")


def as_mlx(name: str, folder: Path) -> Path:
    """Under mlx-lm's names and in its arrangement, but not quantised."""
    config, tensors = published(CONFIGS[name], network_and_reference(name)[0])
    if name == "gpt_oss":
        # mlx-lm knows these only as MXFP4 has them, which is not transposed.
        for stack in [key for key in tensors if key.endswith("_proj")]:
            tensors[f"{stack}.weight"] = tensors.pop(stack).mT.contiguous()
    write_folder(folder, config, tensors)
    insisted_on = {"attention_bias": False, "decoder_sparse_step": 1, "mlp_only_layers": []}
    insisted_on |= {"moe_layer_freq": 1, "rope_parameters": {"rope_theta": 1e4}}
    model, _ = load_model(folder, strict=False, model_config=insisted_on | config)
    arrays: dict[str, Any] = dict(tree_flatten(model.parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), arrays)
    return folder


def assert_agrees(rufous: Rufous, model: Path, expected: dict[str, Any], *options: str) -> None:
    with serving(rufous.serve(model, "--kv-format=f32", "--threads=1", *options)) as server:
        choice = client.complete(
            server.port, prompt=expected["tokens"], echo=True, max_tokens=0, logprobs=1
        )
    actual = choice["logprobs"]["token_logprobs"][1:]
    np.testing.assert_allclose(actual, expected["logprobs"], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((name, write) for name in FAMILIES for write in (as_fused, as_mlx)),
        *((name, write) for name in CONVERTIBLE for write in (as_saved, as_published, as_gguf)),
        *((name, as_published) for name in UNCONVERTIBLE),
    ],
)
def test_layout(
    rufous: Rufous, tmp_path: Path, name: str, write: Callable[[str, Path], Path]
) -> None:
    assert_agrees(rufous, write(name, tmp_path / "model"), network_and_reference(name)[1])


@pytest.mark.parametrize("write", [as_published, as_gguf])
def test_a_long_context_selects_the_long_factors_of_longrope(
    rufous: Rufous, tmp_path: Path, write: Callable[[str, Path], Path]
) -> None:
    # transformers uses the short factors at every length, so it gets the long ones in their place.
    scaling = CONFIGS["phimoe"]["rope_scaling"]
    swapped = changed("phimoe", rope_scaling=scaling | {"short_factor": scaling["long_factor"]})
    expected = reference(random_network(swapped))
    assert_agrees(rufous, write("phimoe", tmp_path / "model"), expected, "--context=513")
