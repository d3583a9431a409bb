"""Prose and code for prompts and perplexity, read from Python's standard library."""

import inspect
import json.decoder
import textwrap
from importlib import import_module


def prose() -> str:
    topics: dict[str, str] = import_module("pydoc_data.topics").topics
    return "\n\n".join(topics[name] for name in ("objects", "execmodel", "types", "specialnames"))


def code() -> str:
    return "\n\n".join(inspect.getsource(module) for module in (textwrap, json.decoder))


def mixed(characters: int) -> str:
    """Half prose, then half code."""
    return prose()[: characters // 2] + "\n\n" + code()[: characters // 2]
