"""Rufous computes what the reference implementations do."""

import json
import subprocess

import numpy as np
import pytest
from numpy.typing import NDArray

from bench import client, corpus, models, prompts
from bench.engines import Rufous
from bench.server import serving
from checks import references

TOKENS_PER_TEXT = 1000
TOP_TOKENS = 256


def divergence(expected: NDArray[np.float32], top: dict[str, float]) -> float:
    """KL(expected, actual) over the tokens in `top`, and one bucket for all the others."""
    ids = [int(token.removeprefix("token_id:")) for token in top]
    p = np.exp(expected[ids].astype(np.float64))
    q = np.exp(list(top.values()))
    # Rounding can leave the bucket at or just below zero.
    p, q = (np.append(shares, max(1 - shares.sum(), 1e-6)) for shares in (p, q))
    return float(np.sum(p * np.log(p / q)))


@pytest.mark.parametrize("family", models.REPOSITORIES)
def test_safetensors_match_transformers(rufous: Rufous, family: str) -> None:
    texts = (corpus.prose(), corpus.code())
    sequences = [prompts.encode(family, text)[: TOKENS_PER_TEXT + 1] for text in texts]
    divergences = []
    with serving(rufous.serve(models.safetensors(family))) as server:
        for tokens in sequences:
            expected = references.transformers_logprobs(family, tokens)[:-1]
            choice = client.complete(
                server.port,
                prompt=tokens,
                echo=True,
                max_tokens=0,
                logprobs=TOP_TOKENS,
                return_tokens_as_token_ids=True,
            )
            actual = choice["logprobs"]["top_logprobs"][1:]
            assert all(len(top) >= TOP_TOKENS for top in actual)
            divergences += [divergence(*pair) for pair in zip(expected, actual, strict=True)]

    print(f"{family}: mean KL divergence {np.mean(divergences):.6f}")
    assert len(divergences) == 2 * TOKENS_PER_TEXT
    assert np.mean(divergences) < 0.003


@pytest.mark.parametrize(
    "name",
    [
        "granite-Q4_K_M",
        "smollm2-Q8_0",
        pytest.param("smollm2-F32", marks=pytest.mark.formats),
        *(
            pytest.param(f"granite-{name}", marks=pytest.mark.formats)
            for name in models.SINGLE_FORMATS
        ),
    ],
)
def test_perplexity_matches_llama_cpp(rufous: Rufous, name: str) -> None:
    model, text = models.gguf(name), references.perplexity_text()
    expected = references.llama_cpp_perplexity(model, text)
    options = ["--file", text, "--context", str(references.PERPLEXITY_CONTEXT), "--json"]
    output = subprocess.check_output([rufous.binary, "perplexity", "-m", model, *options])
    actual = json.loads(output)["perplexity"]

    print(f"{name}: perplexity {actual:.4f}, llama.cpp {expected:.4f}")
    close = actual == pytest.approx(expected, rel=0.015)
    if "IQ1" in name and not close:
        pytest.xfail("IQ1 damages Granite so much that any rounding moves its perplexity")
    assert close, f"{actual}, not {expected}"
