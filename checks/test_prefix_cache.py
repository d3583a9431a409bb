"""Conversations that take turns in too little memory come back from disk, within both limits."""

import json
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from bench import client, corpus, prompts
from bench.engines import Rufous
from bench.server import Server, serving

MEBIBYTE = 1 << 20
RAM_MEBIBYTES = 200
# Seven of Granite's pages, where the conversations have four each.
CACHE_MEBIBYTES = 22


def continuation(server: Server, prompt: list[int]) -> Any:
    choice = client.complete(server.port, prompt=prompt, max_tokens=4, temperature=0, logprobs=5)
    return choice["logprobs"]


def test_alternating_conversations_stay_within_both_limits(rufous: Rufous, granite: Path) -> None:
    texts = (corpus.prose(), corpus.code())
    conversations = [prompts.encode("granite", text[:4000])[:250] for text in texts]
    limits = (f"--ram={RAM_MEBIBYTES}M", f"--prefix-cache={CACHE_MEBIBYTES}M")
    with serving(rufous.serve(granite, *limits)) as server:
        first, again = ([continuation(server, turn) for turn in conversations] for _ in range(2))
        with urlopen(f"http://127.0.0.1:{server.port}/status") as response:
            cached = json.load(response)["engine"]["cached_tokens"]
        peak = server.peak_resident_bytes()
        saved = sum(file.stat().st_size for file in server.pid_file.parent.rglob("*.kv"))

    assert again == first
    assert cached >= 250
    assert peak <= RAM_MEBIBYTES * MEBIBYTE
    assert 0 < saved <= CACHE_MEBIBYTES * MEBIBYTE
