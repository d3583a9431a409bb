"""The official OpenAI client works against /v1/completions."""

from collections.abc import Iterator
from typing import Any

import openai
import pytest

from bench import models, prompts
from bench.engines import Rufous
from bench.server import serving

CONTEXT = 512
PROMPT = "The days of the week are Monday, Tuesday, Wednesday,"
REQUEST: dict[str, Any] = {"model": "smollm2", "prompt": PROMPT, "max_tokens": 8, "temperature": 0}


@pytest.fixture(scope="module")
def sdk(rufous: Rufous) -> Iterator[openai.OpenAI]:
    with serving(rufous.serve(models.gguf("smollm2-Q8_0"), f"--context={CONTEXT}")) as server:
        url = f"http://127.0.0.1:{server.port}/v1"
        with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as sdk:
            yield sdk


def test_a_completion_has_text_and_usage(sdk: openai.OpenAI) -> None:
    completion = sdk.completions.create(**REQUEST)
    assert completion.choices[0].text.startswith(" Thursday, Friday")
    assert completion.choices[0].finish_reason == "length"
    assert completion.usage.prompt_tokens == len(prompts.encode("smollm2", PROMPT))
    assert completion.usage.completion_tokens == 8


def test_a_stream_gives_the_same_completion(sdk: openai.OpenAI) -> None:
    whole = sdk.completions.create(**REQUEST)
    stream = sdk.completions.create(**REQUEST, stream=True, stream_options={"include_usage": True})
    chunks = list(stream)
    choices = [choice for chunk in chunks for choice in chunk.choices]
    assert len(choices) > 1
    assert "".join(choice.text for choice in choices) == whole.choices[0].text
    assert choices[-1].finish_reason == "length"
    assert chunks[-1].usage.total_tokens == whole.usage.total_tokens


def test_token_ids_give_the_same_completion_as_text(sdk: openai.OpenAI) -> None:
    from_ids = sdk.completions.create(**REQUEST | {"prompt": prompts.encode("smollm2", PROMPT)})
    assert from_ids.choices[0].text == sdk.completions.create(**REQUEST).choices[0].text


def test_a_stop_string_ends_the_text(sdk: openai.OpenAI) -> None:
    choice = sdk.completions.create(**REQUEST, stop=" Friday").choices[0]
    assert (choice.text, choice.finish_reason) == (" Thursday,", "stop")


def test_logprobs_are_taken_before_temperature(sdk: openai.OpenAI) -> None:
    cold, hot = (
        sdk.completions.create(**REQUEST | {"temperature": temperature}, logprobs=5, seed=1)
        .choices[0]
        .logprobs.top_logprobs[0]
        for temperature in (0, 1.5)
    )
    assert len(cold) == 5
    assert cold.items() <= hot.items()


def test_a_prompt_beyond_the_context_is_a_bad_request(sdk: openai.OpenAI) -> None:
    with pytest.raises(openai.BadRequestError, match="context"):
        sdk.completions.create(**REQUEST | {"prompt": [100] * (CONTEXT + 1)})
