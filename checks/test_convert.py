"""`rufous convert` makes what llama.cpp's tools do."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from numpy.typing import NDArray

from bench import corpus, models, peer
from bench.cache import run
from bench.engines import Rufous
from checks.divergence import mean_divergence
from checks.test_families import CONVERTIBLE
from fixtures.tiny_configs import FAMILIES
from fixtures.tiny_families import published, random_network
from fixtures.tiny_files import write_folder, write_gguf

# Sizes that llama.cpp can run, and no prediction head, which it counts among the layers.
CHANGES = {
    "glm_moe_dsa": {"index_head_dim": 128, "num_nextn_predict_layers": 0},
    "olmoe": {"num_key_value_heads": 4},
}
# The prebuilt tools cannot load what llama.cpp's converter makes of these.
NEED_THE_NATIVE_TOOLS = ("glm_moe_dsa", "qwen3_5", "qwen3_5_moe")


def convert(rufous: Rufous, source: Path, recipe: str, folder: Path) -> Path:
    target = folder / f"{recipe}.gguf"
    run(rufous.binary, "convert", "-m", source, "-q", recipe, "-o", target)
    return target


def formats(model: Path) -> dict[str, str]:
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(model).tensors}


def llama_cpp_logprobs(model: Path) -> NDArray[np.float32]:
    text, saved = model.with_suffix(".txt"), model.with_suffix(".logits")
    text.write_text(corpus.prose()[:1000])
    options = ["-c", "128", "-t", "1", "--chunks", "1", "--kl-divergence-base", str(saved)]
    run(peer.fastest_ready_tool("llama-perplexity"), "-m", model, "-f", text, *options)
    # Three counts and the tokens, then for each row a step, a minimum and 16-bit codes.
    context, vocabulary = np.fromfile(saved, np.int32, 2, offset=8)
    layout = [("step", "f4"), ("least", "f4"), ("codes", "u2", vocabulary + vocabulary % 2)]
    rows = np.fromfile(saved, np.dtype(layout), offset=20 + 4 * context)
    return np.asarray(rows["codes"].T * rows["step"] + rows["least"], np.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_makes_and_computes_the_same(rufous: Rufous, family: str, tmp_path: Path) -> None:
    if family in NEED_THE_NATIVE_TOOLS and not peer.NATIVE_BUILD.exists():
        pytest.skip("needs the native llama.cpp: bench/python -m bench.prepare peer")
    config, source = CONVERTIBLE[family] | CHANGES.get(family, {}), tmp_path / "model"
    write_folder(source, *published(config, random_network(config)))
    floats, theirs = write_gguf(source, "f32"), tmp_path / "theirs.gguf"
    for recipe in ("Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"):
        # Like a router, this one decides what is chosen, so Rufous keeps it in floats.
        options = ["--tensor-type", "indexer.proj=f32", str(floats), str(theirs), recipe, "1"]
        run(peer.fastest_ready_tool("llama-quantize"), *options)
        ours = convert(rufous, source, recipe, tmp_path)
        # llama.cpp's converter joins a few tensors, under other names.
        actual, expected = formats(ours), formats(theirs)
        assert [name for name in actual if actual[name] != expected.get(name, actual[name])] == []
    # Q8_0 has only one way to round.
    differences = llama_cpp_logprobs(ours) - llama_cpp_logprobs(theirs)
    assert differences.size and np.abs(differences).mean() < 0.02


def test_granite_is_as_faithful_as_llama_cpps(
    rufous: Rufous, granite: Path, tmp_path: Path
) -> None:
    model = convert(rufous, models.safetensors("granite"), "Q4_K_M", tmp_path)
    try:
        assert formats(model) == formats(granite)
        ours, theirs = (mean_divergence(rufous, each, "granite") for each in (model, granite))
    finally:
        model.unlink()
    print(f"Q4_K_M: mean KL divergence {ours:.4f}, llama-quantize's {theirs:.4f}")
    assert ours < 1.05 * theirs
