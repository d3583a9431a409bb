"""Rufous computes what the reference implementations do."""

import json
import subprocess

import pytest

from bench import models
from bench.engines import Rufous
from checks import references
from checks.divergence import mean_divergence


@pytest.mark.parametrize("family", models.REPOSITORIES)
def test_safetensors_match_transformers(rufous: Rufous, family: str) -> None:
    divergence = mean_divergence(rufous, models.safetensors(family), family)
    print(f"{family}: mean KL divergence {divergence:.6f}")
    assert divergence < 0.003


@pytest.mark.parametrize(
    "name",
    [
        "granite-Q4_K_M",
        "smollm2-Q8_0",
        pytest.param("smollm2-F32", marks=pytest.mark.formats),
        *(
            # IQ1 in its first layers damages Granite so that any rounding moves its perplexity.
            pytest.param(f"granite-{name}{'-middle' * ('IQ1' in name)}", marks=pytest.mark.formats)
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
    assert actual == pytest.approx(expected, rel=0.015)
