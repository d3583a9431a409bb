"""The work around the model: tokenizing, templates and grammars."""

from functools import partial
from statistics import median
from typing import Any

from bench import client, corpus
from bench.cache import note
from bench.features import granite
from bench.features.contest import Contest, timed

REPEATS = 25


def latency(path: str, body: dict[str, Any], port: int) -> float:
    ask = partial(client.post, port, path, body)
    return 1000 * median(timed(ask)[1] for _ in range(REPEATS))


def tokenizing(characters: int, port: int) -> float:
    return latency("/tokenize", {"content": (corpus.mixed(60_000) * 7)[:characters]}, port)


def record(fields: int) -> dict[str, Any]:
    """The schema of an object whose fields are of several kinds, and all required."""
    kinds: list[dict[str, Any]] = [
        {"type": "string", "maxLength": 24},
        {"type": "integer", "minimum": 0, "maximum": 9999},
        {"enum": [f"choice-{number}" for number in range(20)]},
        {"type": "array", "items": {"type": "boolean"}, "maxItems": 3},
    ]
    properties = {f"field_{number}": kinds[number % len(kinds)] for number in range(fields)}
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def templating(turns: int, port: int) -> float:
    """An agent's conversation, with a tool for every ten turns."""
    paragraphs = corpus.prose().split("\n\n")
    messages = [
        {"role": ("user", "assistant")[turn % 2], "content": paragraphs[turn % len(paragraphs)]}
        for turn in range(turns | 1)
    ]
    tools = [
        {"type": "function", "function": {"name": f"tool_{number}", "parameters": record(8)}}
        for number in range(turns // 10)
    ]
    return latency("/apply-template", {"messages": messages, "tools": tools}, port)


def constrained(fields: int, port: int) -> float:
    """From the request to the last token, so compiling the schema counts."""
    schema = {"name": "record", "schema": record(fields)}
    body = {
        "messages": [{"role": "user", "content": "Invent a record, as JSON."}],
        "response_format": {"type": "json_schema", "json_schema": schema},
        "max_tokens": 128,
        **client.GREEDY,
    }
    answer, seconds = timed(partial(client.post, port, "/v1/chat/completions", body))
    note(repr(answer["choices"][0]["message"]["content"][:160]))
    return int(answer["usage"]["completion_tokens"]) / seconds


CONTESTS = [
    Contest(name, description, unit, partial(granite.on_both, partial(measure, size)))
    for name, description, unit, measure, size in [
        ("tokenize-short", "40 characters over HTTP", "ms", tokenizing, 40),
        ("tokenize-long", "400,000 characters", "ms", tokenizing, 400_000),
        ("template-short", "11 turns and a tool", "ms", templating, 10),
        ("template-long", "1,001 turns and 100 tools", "ms", templating, 1000),
        ("schema-small", "an answer under a schema of 20 fields", "tok/s", constrained, 20),
        ("schema-large", "and of 1,000", "tok/s", constrained, 1000),
    ]
]
