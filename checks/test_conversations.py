"""The official SDKs hold conversations with real Granite, on all three APIs, streamed and not.

Strict validation holds every reply and event to the SDK's own types.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anthropic
import openai
import pydantic
import pytest

from bench.engines import Rufous
from bench.server import serving

CONTEXT = 1024
KEY = "a-key"
QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
ERRAND = [{"role": "user", "content": "What is the weather in Paris?"}]
TOO_LONG = [{"role": "user", "content": "Far too long. " * CONTEXT}]
TOOL = {"name": "get_weather", "description": "Gives the current weather in a city."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
RESULT = '{"celsius": 17}'

both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Capital(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def url(rufous: Rufous, granite: Path) -> Iterator[str]:
    options = [f"--context={CONTEXT}", f"--api-key={KEY}", "--temperature=0", "--max-tokens=48"]
    with serving(rufous.serve(granite, *options)) as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture(scope="module")
def gpt(url: str) -> Iterator[openai.OpenAI]:
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, _strict_response_validation=True) as sdk:
        yield sdk


@pytest.fixture(scope="module")
def claude(url: str) -> Iterator[anthropic.Anthropic]:
    with anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True) as sdk:
        yield sdk


def chat(sdk: openai.OpenAI, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return sdk.chat.completions.create(model="any", **request)
    options = {"include_usage": True}
    with sdk.chat.completions.stream(model="any", stream_options=options, **request) as stream:
        return stream.until_done().current_completion_snapshot


def respond(sdk: openai.OpenAI, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return sdk.responses.create(model="any", **request)
    with sdk.responses.stream(model="any", **request) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert "".join(deltas) == response.output_text
    return response


def message(sdk: anthropic.Anthropic, streamed: bool, **request: Any) -> Any:
    if not streamed:
        return sdk.messages.create(model="any", max_tokens=48, **request)
    with sdk.messages.stream(model="any", max_tokens=48, **request) as stream:
        return stream.get_final_message()


@both_ways
def test_every_api_gives_one_answer(
    gpt: openai.OpenAI, claude: anthropic.Anthropic, streamed: bool
) -> None:
    completion = chat(gpt, streamed, messages=QUESTION)
    response = respond(gpt, streamed, input=QUESTION)
    reply = message(claude, streamed, messages=QUESTION)

    text, usage = completion.choices[0].message.content, completion.usage
    assert "Paris" in text
    assert response.output_text == reply.content[0].text == text
    endings = completion.choices[0].finish_reason, response.status, reply.stop_reason
    assert endings == ("stop", "completed", "end_turn")
    assert response.usage.output_tokens == reply.usage.output_tokens == usage.completion_tokens
    cached = reply.usage.cache_read_input_tokens
    assert response.usage.input_tokens_details.cached_tokens == cached > 0
    assert response.usage.input_tokens == reply.usage.input_tokens + cached == usage.prompt_tokens
    counted = claude.messages.count_tokens(model="any", messages=QUESTION)
    assert counted.input_tokens == usage.prompt_tokens
    assert gpt.responses.input_tokens.count(input=QUESTION).input_tokens == usage.prompt_tokens


@both_ways
def test_a_chat_tool_round_trip(gpt: openai.OpenAI, streamed: bool) -> None:
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    choice = chat(gpt, streamed, messages=ERRAND, tools=tools).choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", TOOL["name"])
    assert json.loads(call.function.arguments) == {"city": "Paris"}

    result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
    answer = chat(gpt, streamed, messages=[*ERRAND, choice.message, result], tools=tools)
    assert "17" in answer.choices[0].message.content
    assert answer.usage.prompt_tokens_details.cached_tokens > answer.usage.prompt_tokens / 2


@both_ways
def test_a_responses_tool_round_trip(gpt: openai.OpenAI, streamed: bool) -> None:
    tools = [TOOL | {"type": "function", "parameters": SCHEMA}]
    [call] = respond(gpt, streamed, input=ERRAND, tools=tools, tool_choice="required").output
    assert (call.name, json.loads(call.arguments)) == (TOOL["name"], {"city": "Paris"})

    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    assert "17" in respond(gpt, streamed, input=[*ERRAND, call, result], tools=tools).output_text


@both_ways
def test_a_messages_tool_round_trip(claude: anthropic.Anthropic, streamed: bool) -> None:
    tools, choice = [TOOL | {"input_schema": SCHEMA}], {"type": "tool", "name": TOOL["name"]}
    reply = message(claude, streamed, messages=ERRAND, tools=tools, tool_choice=choice)
    [call] = reply.content
    assert (reply.stop_reason, call.name, call.input) == (
        "tool_use",
        TOOL["name"],
        {"city": "Paris"},
    )

    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    turns = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    assert "17" in message(claude, streamed, messages=ERRAND + turns, tools=tools).content[0].text


def test_answers_fit_a_schema(gpt: openai.OpenAI, claude: anthropic.Anthropic) -> None:
    completion = gpt.chat.completions.parse(model="any", messages=QUESTION, response_format=Capital)
    response = gpt.responses.parse(model="any", input=QUESTION, text_format=Capital)
    reply = claude.messages.parse(
        model="any", max_tokens=48, messages=QUESTION, output_format=Capital
    )
    parsed = [completion.choices[0].message.parsed, response.output_parsed, reply.parsed_output]
    assert parsed == [Capital(city="Paris")] * 3


def test_both_sdks_list_the_model(
    gpt: openai.OpenAI, claude: anthropic.Anthropic, granite: Path
) -> None:
    for sdk in (gpt, claude):
        assert [model.id for model in sdk.models.list()] == [str(granite)]
        assert sdk.models.retrieve("any").id == str(granite)


def test_errors_raise_each_sdks_own_exceptions(
    gpt: openai.OpenAI, claude: anthropic.Anthropic
) -> None:
    with pytest.raises(openai.BadRequestError) as overflow:
        chat(gpt, True, messages=TOO_LONG)
    assert overflow.value.code == "context_length_exceeded"
    with pytest.raises(
        anthropic.BadRequestError, match=rf"too long: \d+ tokens > {CONTEXT} maximum"
    ):
        message(claude, True, messages=TOO_LONG)
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        message(claude.with_options(api_key="wrong"), False, messages=QUESTION)
