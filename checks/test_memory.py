"""The budget holds, and changes the speed but never the answer."""

import subprocess
from pathlib import Path
from typing import Any

import pytest

from bench import client, models, prompts
from bench.engines import Rufous
from bench.server import Server, capped, serving

MEBIBYTE = 1 << 20


def score_and_continue(server: Server) -> Any:
    """Log-probabilities from both prefill and decode."""
    prompt = prompts.essay("granite", 200)
    choice = client.complete(
        server.port,
        prompt=prompt,
        echo=True,
        max_tokens=24,
        temperature=0,
        ignore_eos=True,
        logprobs=20,
        return_tokens_as_token_ids=True,
    )
    assert len(choice["logprobs"]["token_logprobs"]) == len(prompt) + 24
    return choice["logprobs"]


def test_a_small_budget_gives_identical_logprobs(rufous: Rufous, granite: Path) -> None:
    with serving(rufous.serve(granite)) as server:
        unlimited = score_and_continue(server)
    with serving(rufous.serve(granite, "--ram=300M")) as server:
        assert score_and_continue(server) == unlimited


@pytest.mark.parametrize(("container", "mebibytes"), [("gguf", 300), ("safetensors", 700)])
def test_peak_memory_stays_within_the_budget(
    rufous: Rufous, granite: Path, container: str, mebibytes: int
) -> None:
    model = granite if container == "gguf" else models.safetensors("granite")
    with serving(rufous.serve(model, f"--ram={mebibytes}M")) as server:
        client.time_completion(server.port, prompts.essay("granite", 1000), 16)
        peak = server.peak_resident_bytes()

    print(f"{container}: peak {peak / MEBIBYTE:.0f} of {mebibytes} MiB")
    assert peak <= mebibytes * MEBIBYTE


def test_the_default_budget_fits_a_cgroup_limit(rufous: Rufous, granite: Path) -> None:
    wrapper = capped("512M", granite)
    if subprocess.run([*wrapper, "true"], check=False).returncode != 0:
        pytest.skip("cannot make a memory cgroup here")
    command = [str(rufous.binary), "run", f"--model={granite}", "--temperature=0", "-n", "32"]
    command += ["--prefix-cache=off", "Why is the sky blue?"]

    answer = subprocess.check_output([*wrapper, *command], stdin=subprocess.DEVNULL)
    assert b"scatter" in answer
    assert answer == subprocess.check_output(command, stdin=subprocess.DEVNULL)
