"""The one /v1/completions client that times both engines."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

TIMEOUT_SECONDS = 3600
GREEDY = {"temperature": 0}


class RequestError(Exception):
    """The server's answer was a refusal, or not the work that was asked for."""


class LoadingError(RequestError):
    """The server is still loading the model."""


@dataclass(frozen=True)
class Timing:
    """The text of a streamed completion, and `time.perf_counter` readings along the way."""

    text: str
    sent: float
    first_token: float
    last_token: float


@contextmanager
def _request(port: int, path: str, body: dict[str, Any] | None = None) -> Iterator[HTTPResponse]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        try:
            if body is None:
                connection.request("GET", path)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
                raise LoadingError(path)
            if response.status != HTTPStatus.OK:
                raise RequestError(f"{path}: {response.status} {response.read().decode()}")
            yield response
        except HTTPException as error:
            raise RequestError(f"{path}: {error!r}") from error


def check_health(port: int) -> None:
    with _request(port, "/health"):
        pass


def read(port: int, path: str, body: dict[str, Any]) -> bytes:
    with _request(port, path, body) as response:
        return response.read()


def post(port: int, path: str, body: dict[str, Any]) -> Any:
    return json.loads(read(port, path, body))


def complete(port: int, **body: object) -> Any:
    """The first choice of a completion that is not streamed."""
    return post(port, "/v1/completions", body)["choices"][0]


def time_completion(
    port: int,
    prompt: list[int],
    tokens: int,
    at_first_event: Callable[[], None] = lambda: None,
    sampling: Mapping[str, float] = GREEDY,
) -> Timing:
    """Streams exactly `tokens` tokens after a prompt that must not be cached."""
    body = {
        "prompt": prompt,
        "max_tokens": tokens,
        **sampling,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    lines: list[tuple[float, bytes]] = []
    sent = time.perf_counter()
    with _request(port, "/v1/completions", body) as response:
        # Parsing waits until the end, to take as little as possible from the engine's cores.
        for line in response:
            if line.startswith(b"data: {"):
                lines.append((time.perf_counter(), line))
                if len(lines) == 1:
                    at_first_event()

    events = [(moment, json.loads(line.removeprefix(b"data: "))) for moment, line in lines]
    _check_work(events[-1][1] if events else {}, len(prompt), tokens)
    choices = [(moment, choice) for moment, event in events for choice in event["choices"]]
    moments = [moment for moment, choice in choices if choice["text"] or choice["finish_reason"]]
    return Timing("".join(choice["text"] for _, choice in choices), sent, moments[0], moments[-1])


def _check_work(last_event: dict[str, Any], prompt_tokens: int, tokens: int) -> None:
    usage = last_event.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    done = (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
    if done != (prompt_tokens, tokens, 0):
        wanted = f"{prompt_tokens} uncached prompt tokens and {tokens} new ones"
        raise RequestError(f"wanted {wanted}, but the stream ended with {last_event}")
