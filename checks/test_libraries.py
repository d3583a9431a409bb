"""The libraries' examples, built and run as the docs say. The C ones run under AddressSanitizer,
which also fails a program that leaks."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from bench.cache import REPOSITORY, run
from bench.engines import build_rufous
from bench.features.libraries import CAPI, EXAMPLE_OPTIONS, compile_example

FIXTURES = REPOSITORY / "fixtures"
MODEL = FIXTURES / "granitemoe.gguf"
CHECKED = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsanitize=address")


@pytest.fixture(scope="module")
def build() -> Path:
    """The folder of RUFOUS_BINARY, after `cargo build --lib --examples`, or else a fresh build."""
    binary = os.environ.get("RUFOUS_BINARY")
    return Path(binary).resolve().parent if binary else build_rufous().parent


def output(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin.encode(), capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout.decode(errors="replace")


def answer(build: Path, prompt: str, *options: str) -> str:
    command = [build / "rufous", "run", "-m", MODEL, *EXAMPLE_OPTIONS, "--json", *options, prompt]
    return json.loads(output(*command))["text"]


def test_the_header_is_current_and_is_also_cpp() -> None:
    run(CAPI / "header", "--verify")
    run(
        "g++",
        "-fsyntax-only",
        "-Wall",
        "-Werror",
        "-include",
        CAPI / "include/rufous.h",
        "-xc++",
        os.devnull,
    )


@pytest.mark.parametrize("static", [False, True])
def test_c_gives_the_command_lines_answer(build: Path, tmp_path: Path, static: bool) -> None:
    chat = compile_example("chat", build, tmp_path, *CHECKED, static=static)
    assert output(chat, MODEL, "Hello") == answer(build, "Hello") + "\n"

    failure = subprocess.run([chat, "absent.gguf", "Hello"], capture_output=True, check=False)
    assert failure.returncode == 1
    assert failure.stderr == b"error: absent.gguf: no such file or folder\n"


def test_c_threads_share_a_model_and_cancel(build: Path, tmp_path: Path) -> None:
    questions = ["One", "Two", "Three"]
    threads = compile_example("threads", build, tmp_path, *CHECKED)
    *answers, _ = output(threads, MODEL, *questions).split("\n---\n")
    for question, start in zip(questions, answers, strict=True):
        assert start
        assert answer(build, question).startswith(start)


def test_c_samples_from_logits(build: Path, tmp_path: Path) -> None:
    logits = compile_example("logits", build, tmp_path, *CHECKED)
    expected = answer(build, "Hello", "--raw", "--ignore-eos", "--max-tokens=32")
    assert output(logits, MODEL, "Hello") == expected + "\n"


def test_c_runs_a_layer_as_transformers_does(build: Path, tmp_path: Path) -> None:
    half = json.loads((FIXTURES / "layer_halves.json").read_text())["granitemoe"]
    layer = compile_example("layer", build, tmp_path, *CHECKED)
    numbers = " ".join(map(str, half["input"]))
    states = output(layer, FIXTURES / "granitemoe", str(half["layer"]), stdin=numbers)
    assert list(map(float, states.split())) == pytest.approx(half["output"], abs=1e-3)


def test_the_rust_examples(build: Path) -> None:
    examples = build / "examples"
    assert output(examples / "stream", MODEL, "Hello") == answer(build, "Hello") + "\n"
    assert output(examples / "tools", MODEL).startswith("now({")
    likeliest = output(examples / "logits", MODEL, "Hello").split(maxsplit=1)[1].splitlines()[0]
    assert json.loads(likeliest) == answer(build, "Hello", "--raw", "--max-tokens=1")
