"""The vocabularies of Gemma 4 and Qwen give the tokens that llama.cpp's source lists."""

import os
import subprocess

from bench import peer


def test_large_vocabularies_match_their_published_vectors() -> None:
    command = ["cargo", "test", "--test=chat", "--", "--ignored", "large_vocabularies"]
    environment = os.environ | {"LLAMA_CPP_SOURCE": str(peer.source())}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "1 passed" in run.stdout, run.stdout + run.stderr
