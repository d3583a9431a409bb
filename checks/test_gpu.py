"""A real model on the GPU back end, through Mesa's software Vulkan."""

from pathlib import Path
from typing import Any

import numpy as np

from bench import client, corpus, prompts
from bench.cache import REPOSITORY
from bench.engines import Rufous
from bench.server import Server, serving

SOFTWARE_GPU = [str(REPOSITORY / "bench" / "software-gpu")]
MEBIBYTES = 900

# Software is slow, so the prompt is only just long enough for the kernels of prefill.
PROMPT_TOKENS = 34
NEW_TOKENS = 4


def score(server: Server, prompt: list[int], new_tokens: int) -> Any:
    return client.complete(
        server.port,
        prompt=prompt,
        echo=True,
        max_tokens=new_tokens,
        temperature=0,
        logprobs=256,
        return_tokens_as_token_ids=True,
    )


def divergence(expected: dict[str, float], actual: dict[str, float]) -> float:
    """KL(expected, actual) over the tokens in both, and one bucket for all the others."""
    shared = expected.keys() & actual.keys()
    p, q = (np.exp([top[token] for token in shared]) for top in (expected, actual))
    p, q = (np.append(shares, max(1 - shares.sum(), 1e-6)) for shares in (p, q))
    return float(np.sum(p * np.log(p / q)))


def test_granite_answers_as_on_the_cpu_within_the_budget(rufous: Rufous, granite: Path) -> None:
    question = prompts.encode("granite", "\n\nThe capital of France is")
    prompt = prompts.encode("granite", corpus.prose()[:1000])[: PROMPT_TOKENS - len(question)]
    command = [str(rufous.binary), "serve", f"--model={granite}", "--device=gpu"]
    with serving([*command, f"--ram={MEBIBYTES}M"], SOFTWARE_GPU) as server:
        answer = score(server, prompt + question, NEW_TOKENS)
        peak = server.peak_resident_bytes()
    tokens = [int(token.removeprefix("token_id:")) for token in answer["logprobs"]["tokens"]]
    with serving(rufous.serve(granite)) as server:
        expected = score(server, tokens, 0)

    tops = (choice["logprobs"]["top_logprobs"][1:] for choice in (expected, answer))
    mean = np.mean([divergence(*pair) for pair in zip(*tops, strict=True)])
    print(f"mean KL divergence {mean:.5f}, peak {peak >> 20} of {MEBIBYTES} MiB")
    assert "The capital of France is Paris" in answer["text"]
    assert mean < 0.01
    assert peak <= MEBIBYTES << 20


def test_auto_leaves_a_software_adapter_alone(rufous: Rufous, granite: Path) -> None:
    with serving([str(rufous.binary), "serve", f"--model={granite}"], SOFTWARE_GPU) as server:
        libraries = Path(f"/proc/{server.pid()}/maps").read_text()
    has_gpu = any(Path(node).exists() for node in ("/dev/dri", "/dev/nvidiactl", "/dev/dxg"))
    assert has_gpu or "vulkan" not in libraries
