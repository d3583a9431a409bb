"""A streamed answer through each API, from the request to the last event."""

import re
from functools import partial
from typing import Any

from bench import client
from bench.features import granite
from bench.features.contest import Contest, timed

TOKENS = 128
MESSAGES = [{"role": "user", "content": granite.STORIES["novelist"]}]
USAGE = {"stream_options": {"include_usage": True}}
REQUESTS: dict[str, dict[str, Any]] = {
    "chat/completions": {"messages": MESSAGES, "max_tokens": TOKENS, **USAGE},
    "responses": {"input": MESSAGES, "max_output_tokens": TOKENS},
    "messages": {"messages": MESSAGES, "max_tokens": TOKENS},
}


def stream(path: str, port: int) -> float:
    body = {**REQUESTS[path], **client.GREEDY, "stream": True}
    events, seconds = timed(partial(client.read, port, f"/v1/{path}", body))
    return int(re.findall(rb'"(?:completion|output)_tokens": ?(\d+)', events)[-1]) / seconds


CONTESTS = [
    Contest(
        f"api-{path.partition('/')[0]}",
        f"a stream from /v1/{path}, with its prompt",
        "tok/s",
        partial(granite.on_both, partial(stream, path)),
    )
    for path in REQUESTS
]
