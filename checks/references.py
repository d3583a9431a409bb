"""What transformers and llama.cpp compute, cached by their inputs."""

import re
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM

from bench import corpus, models, peer
from bench.cache import cached, run

PERPLEXITY_CONTEXT = 512


def digest(*inputs: object) -> str:
    return sha256(repr(inputs).encode()).hexdigest()[:12]


def transformers_logprobs(family: str, tokens: list[int]) -> NDArray[np.float32]:
    """Row i is the distribution after tokens[: i + 1], computed in float32."""
    folder = models.safetensors(family)

    def compute(target: Path) -> None:
        network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.inference_mode():
            np.save(target, network(torch.tensor([tokens])).logits[0].log_softmax(-1).numpy())

    path = cached(f"references/{family}-{digest(folder.name, tokens)}.npy", compute)
    return np.asarray(np.load(path), dtype=np.float32)


def perplexity_text() -> Path:
    """Three chunks: the prebuilt llama.cpp is too slow for more."""
    text = corpus.mixed(7_400).strip()
    return cached(f"references/text-{digest(text)}.txt", lambda target: target.write_text(text))


def llama_cpp_perplexity(model: Path, text: Path) -> float:
    def compute(target: Path) -> None:
        tool = peer.fastest_ready_tool("llama-perplexity")
        output = run(tool, "-m", model, "-f", text, "-c", str(PERPLEXITY_CONTEXT))
        if not (estimate := re.search(r"Final estimate: PPL = ([\d.]+)", output)):
            raise RuntimeError(f"llama-perplexity gave no estimate:\n{output[-2000:]}")
        target.write_text(estimate[1])

    key = digest(model.stat().st_mtime_ns, text.name)
    return float(cached(f"references/{model.stem}-{key}.perplexity", compute).read_text())
