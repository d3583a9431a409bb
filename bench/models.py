"""The real models, downloaded, converted and quantised when first asked for."""

import sys
from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download

from bench import corpus, peer, synthetic
from bench.cache import cached, run
from bench.repeat import repeat_layers
from bench.widen import widen

REPOSITORIES = {
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
# A whole model in one of these takes ten minutes of processor time or more to quantise, so only
# its first GRID_LAYERS are. `granite-FORMAT-repeated` has those in the place of all the others.
GRID_FORMATS = ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M")
GRID_LAYERS = 3
# `granite-FORMAT-middle` has only this layer in the format.
MIDDLE_LAYER = 12
SINGLE_FORMATS = (
    *("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
    *("IQ4_NL", "IQ4_XS"),
    *GRID_FORMATS,
)
STOCK_RECIPES = ("Q4_K_M", "Q8_0", "F16", "F32")


@cache
def safetensors(family: str) -> Path:
    """The published folder, in the standard Hugging Face cache."""
    patterns = ["*.safetensors", "*.json", "*.jinja"]
    return Path(snapshot_download(REPOSITORIES[family], allow_patterns=patterns))


def family_of(name: str) -> str:
    return "granite" if name.startswith(("wide", "synthetic")) else name.split("-")[0]


def gguf(name: str) -> Path:
    """`FAMILY-FORMAT`, such as granite-Q4_K_M; `wideFACTOR`, such as wide8; or a synthetic one."""
    if name in synthetic.NAMES:
        return synthetic.weights(name)
    return cached(f"models/{name}.gguf", lambda target: _make(name, target))


def _make(name: str, target: Path) -> None:
    if name.startswith("wide"):
        widen(str(gguf("granite-Q4_K_M")), str(target), int(name.removeprefix("wide")))
        return
    if name.endswith("-repeated"):
        repeat_layers(gguf(name.removesuffix("-repeated")), target, GRID_LAYERS)
        return
    family, weight_format, *middle = name.split("-")
    if weight_format == "BF16":
        converter = peer.source() / "convert_hf_to_gguf.py"
        run(sys.executable, converter, safetensors(family), "--outtype=bf16", "--outfile", target)
    else:
        _quantise(family, weight_format, target, only_middle=bool(middle))


def _quantise(family: str, weight_format: str, target: Path, only_middle: bool) -> None:
    options: list[str | Path] = []
    recipe = weight_format
    if weight_format.startswith("IQ"):
        options += ["--imatrix", _importance_matrix(family)]
    if weight_format not in STOCK_RECIPES:
        # Recipes named after a format often hold little of it, so the tensors are named instead.
        # The embedding doubles as the output head, which the smallest formats would ruin.
        recipe = "Q8_0"
        layers = f"[0-{GRID_LAYERS - 1}]" if weight_format in GRID_FORMATS else "[0-9]+"
        layers = str(MIDDLE_LAYER) if only_middle else layers
        tensors = rf"blk\.{layers}\.(attn_(q|k|v|output)|ffn_.*_exps)"
        options += ["--tensor-type", f"{tensors}={weight_format}"]
        options += ["--token-embedding-type", "Q6_K"]
    run(peer.fastest_ready_tool("llama-quantize"), *options, gguf(f"{family}-BF16"), target, recipe)


def _importance_matrix(family: str) -> Path:
    def measure(target: Path) -> None:
        text = target.with_name("calibration.txt")
        text.write_text(corpus.mixed(32_000))
        tool = peer.native_tool("llama-imatrix")
        run(tool, "-m", gguf(f"{family}-Q8_0"), "-f", text, "-c", "512", "--no-ppl", "-o", target)

    return cached(f"models/{family}-imatrix.gguf", measure)
