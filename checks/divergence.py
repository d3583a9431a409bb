"""How far a model's distributions, as Rufous computes them, are from those of transformers."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import client, corpus, prompts
from bench.engines import Rufous
from bench.server import serving
from checks import references

TOKENS_PER_TEXT = 1000
TOP_TOKENS = 256


def _divergence(expected: NDArray[np.float32], top: dict[str, float]) -> float:
    """KL(expected, actual) over the tokens in `top`, and one bucket for all the others."""
    ids = [int(token.removeprefix("token_id:")) for token in top]
    p = np.exp(expected[ids].astype(np.float64))
    q = np.exp(list(top.values()))
    # Rounding can leave the bucket at or just below zero.
    p, q = (np.append(shares, max(1 - shares.sum(), 1e-6)) for shares in (p, q))
    return float(np.sum(p * np.log(p / q)))


def mean_divergence(rufous: Rufous, model: Path, family: str) -> float:
    """Over prose and code, from the family's published weights."""
    texts = (corpus.prose(), corpus.code())
    sequences = [prompts.encode(family, text)[: TOKENS_PER_TEXT + 1] for text in texts]
    divergences = []
    with serving(rufous.serve(model)) as server:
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
            divergences += [_divergence(*pair) for pair in zip(expected, actual, strict=True)]

    assert len(divergences) == 2 * TOKENS_PER_TEXT
    return float(np.mean(divergences))
