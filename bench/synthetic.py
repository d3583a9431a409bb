"""Full-width checkpoints with random weights, which bench/generator writes when first asked for."""

from pathlib import Path

from bench.cache import REPOSITORY, cached, run

# The layers of each family that make 1 to 3 GB.
FAMILY_LAYERS = {
    **{"qwen3.8": 4, "qwen3": 8, "qwen3-moe": 4, "qwen2-moe": 4, "glm-5.2": 2, "deepseek-v3": 2},
    **{"gemma4": 6, "gpt-oss": 4, "mixtral": 2, "phi-3.5-moe": 2, "olmoe": 8},
}
# With so few layers, the real vocabulary would be most of the work. Granite's ids fit this one.
SMALL_VOCABULARY = "--set=vocab_size=49280"
FEWER_EXPERTS = ["--set=first_k_dense_replace=1", "--set=n_routed_experts=64"]

GGUFS = {
    "synthetic-qwen3.6": ["qwen3.6"],
    "synthetic-qwen3.6-8-layers": ["qwen3.6", "--layers=8"],
    **{
        f"synthetic-{family}-{layers}-layers": [
            *(family, f"--layers={layers}", SMALL_VOCABULARY),
            *(FEWER_EXPERTS if family in ("glm-5.2", "deepseek-v3") else []),
        ]
        for family, layers in FAMILY_LAYERS.items()
    },
}
CONTAINERS = {"synthetic-glm-5.2-30GB": ["glm-5.2", "--gigabytes=30"]}
NAMES = (*GGUFS, *CONTAINERS)

# Random weights answer greedily with a loop, which needs few experts.
SAMPLING = {"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "seed": 1}


def weights(name: str) -> Path:
    """The one file that holds the model's weights."""

    def generate(target: Path) -> None:
        cargo = ["cargo", "run", f"--manifest-path={REPOSITORY}/Cargo.toml", "--package=generator"]
        run(*cargo, "--", *(GGUFS | CONTAINERS)[name], target)

    if name in GGUFS:
        return cached(f"models/{name}.gguf", generate)
    return next(cached(f"models/{name}", generate).glob("*.safetensors"))
