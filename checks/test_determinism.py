"""A request's tokens are the same alone, among others, cached and after a restart."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import openai

from bench import corpus
from bench.engines import Rufous
from bench.server import Server, serving


def about(text: str) -> dict[str, Any]:
    """The text comes first, so that requests about different ones share next to nothing."""
    question = {"role": "user", "content": "Explain this."}
    return {"messages": [{"role": "system", "content": text}, question]}


REQUESTS = [
    about(corpus.prose()[:600]) | {"temperature": 0},
    about(corpus.prose()[600:1200]) | {"temperature": 1, "seed": 7},
]
OTHERS = [about(corpus.code()[:80]), about(corpus.code()[80:600])]


def ask(server: Server, request: dict[str, Any]) -> tuple[list[tuple[str, float]], bool]:
    """Each token with its log-probability, and whether most of the prompt was cached."""
    with openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="unused") as sdk:
        answer = sdk.chat.completions.create(model="any", max_tokens=16, logprobs=True, **request)
    tokens = [(entry.token, entry.logprob) for entry in answer.choices[0].logprobs.content]
    assert len(tokens) == 16
    return tokens, answer.usage.prompt_tokens_details.cached_tokens > answer.usage.prompt_tokens / 2


def test_tokens_are_identical(rufous: Rufous, granite: Path, tmp_path: Path) -> None:
    command, same_home = rufous.serve(granite), ["env", f"RUFOUS_HOME={tmp_path}"]
    with serving(command, same_home) as server:
        alone = [ask(server, request) for request in REQUESTS]
        cached = [ask(server, request) for request in REQUESTS]
        server.process.terminate()
        assert server.process.wait() == 0
    with serving(command, same_home) as server:
        restarted = [ask(server, request) for request in REQUESTS]
    with serving(command) as server, ThreadPoolExecutor(4) as pool:
        among_others = list(pool.map(lambda request: ask(server, request), OTHERS + REQUESTS))

    assert among_others[len(OTHERS) :] == alone == [(tokens, False) for tokens, _ in alone]
    assert restarted == cached == [(tokens, True) for tokens, _ in alone]
