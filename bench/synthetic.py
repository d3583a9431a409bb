"""Full-width checkpoints with random weights, which bench/generator writes when first asked for."""

from pathlib import Path

from bench.cache import REPOSITORY, cached, run

GGUFS = {
    "synthetic-qwen3.6": ["qwen3.6"],
    "synthetic-qwen3.6-8-layers": ["qwen3.6", "--layers=8"],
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
