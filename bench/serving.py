"""Measures what serving adds: concurrent requests, a restart with a cached prefix, and HTTP."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench import client, corpus, models, peer, prompts
from bench.cache import note
from bench.engines import Rufous, build_rufous
from bench.measure import read_into_page_cache
from bench.report import figure
from bench.rows import GRANITE
from bench.server import Server, serving

FAMILY = models.family_of(GRANITE)
# Different subjects, so that the requests do not all want the same experts.
TASKS = (
    ("historian", "Write a long essay on the fall of the Roman Republic."),
    ("programmer", "Write a Python module that parses and evaluates arithmetic, with tests."),
    ("novelist", "Write a long story about a lighthouse keeper."),
    ("chemist", "Explain in detail how a lithium-ion battery works."),
)
# The peer is run with each of these, and its best counts.
PEER_FLAGS = (("-fa", "on"), ("-fa", "off"), ("-fa", "on", "-kvu"), ("-fa", "off", "-kvu"))
TASK_CONTEXT = 512


@dataclass(frozen=True)
class Setup:
    rufous: Rufous
    model: Path
    tokens: int
    prefix: int

    def serve(self, context: int = TASK_CONTEXT) -> list[str]:
        return self.rufous.serve(self.model, "--draft=off", f"--context={context}")


@dataclass(frozen=True)
class Row:
    unit: str
    run: Callable[[Setup], dict[str, float]]
    """One round's figures by label: Rufous's, then those to compare it with."""


def chat_turn(role: str, task: str) -> str:
    """The role also comes first, so that no two turns share even a token of their prefix."""
    messages = [{"role": "system", "content": f"A {role}."}, {"role": "user", "content": task}]
    template = prompts.tokenizer(FAMILY).apply_chat_template
    return f"{role}\n{template(messages, tokenize=False, add_generation_prompt=True)}"


@contextmanager
def warmed_up(command: list[str]) -> Iterator[Server]:
    with serving(command) as server:
        client.time_completion(server.port, prompts.warm_up(FAMILY), 8)
        yield server


def total_rate(command: list[str], tokens: int) -> float:
    """From the first request sent to the last token received, so the short prompts count too."""
    turns = [prompts.encode(FAMILY, chat_turn(*task)) for task in TASKS]
    with warmed_up(command) as server, ThreadPoolExecutor(len(turns)) as pool:
        runs = list(pool.map(lambda turn: client.time_completion(server.port, turn, tokens), turns))
    note(f"{Path(command[0]).name}: {json.dumps([run.text[:60] for run in runs])}")
    seconds = max(run.last_token for run in runs) - min(run.sent for run in runs)
    return len(runs) * tokens / seconds


def four_requests(setup: Setup) -> dict[str, float]:
    command = [str(peer.native_tool("llama-server")), "-m", str(setup.model), "--no-ui"]
    command += ["--parallel", str(len(TASKS)), "-c", str(len(TASKS) * TASK_CONTEXT)]
    command += ["--cache-ram", "0"]
    rates = {"Rufous": total_rate(setup.serve(), setup.tokens)}
    for flags in PEER_FLAGS:
        rates[f"llama-server {' '.join(flags)}"] = total_rate([*command, *flags], setup.tokens)
    return rates


def drop_from_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def restart(setup: Setup) -> dict[str, float]:
    """Two servers in turn on one cache folder, asked different things about the same text."""
    shared = prompts.encode(FAMILY, corpus.prose())[: setup.prefix]

    def first_token(home: str, task: tuple[str, str]) -> float:
        prompt = shared + prompts.encode(FAMILY, chat_turn(*task))
        command = setup.serve(setup.prefix + TASK_CONTEXT)
        with serving(command, ["env", f"RUFOUS_HOME={home}"]) as server:
            sent = time.perf_counter()
            client.complete(server.port, prompt=prompt, max_tokens=1, temperature=0)
            elapsed = time.perf_counter() - sent
            server.process.terminate()
            server.process.wait()
        drop_from_page_cache(Path(home))
        return 1000 * elapsed

    with TemporaryDirectory() as home:
        cold = first_token(home, TASKS[0])
        return {"after a restart": first_token(home, TASKS[1]), "cold": cold}


def http(setup: Setup) -> dict[str, float]:
    """Decode as the client of a stream sees it, against the command line's own figure."""
    turn = chat_turn(*TASKS[0])
    with warmed_up(setup.serve()) as server:
        timing = client.time_completion(server.port, prompts.encode(FAMILY, turn), setup.tokens)

    binary, _serve, *options = setup.serve()
    options += ["--raw", "--json", "--temperature=0", "--ignore-eos", f"-n{setup.tokens}"]
    with TemporaryDirectory() as home:
        command = ["env", f"RUFOUS_HOME={home}", binary, "run", *options, turn]
        answer = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    if answer["text"] != timing.text:
        raise RuntimeError(f"the answers differ: {answer['text']!r} and {timing.text!r}")
    over_http = (setup.tokens - 1) / (timing.last_token - timing.first_token)
    return {"HTTP": over_http, "command line": answer["decode_tokens_per_second"]}


ROWS = {
    "four-requests": Row("tok/s", four_requests),
    "restart": Row("ms", restart),
    "http": Row("tok/s", http),
}


def table_line(name: str, rounds: list[dict[str, float]]) -> str:
    unit = ROWS[name].unit
    values = {label: [figures[label] for figures in rounds] for label in rounds[0]}
    ours, *others = values
    best = (min if unit == "ms" else max)(others, key=lambda label: median(values[label]))
    ratio = median(values[ours]) / median(values[best])

    def cell(label: str) -> str:
        low, middle, high = (figure(pick(values[label])) for pick in (min, median, max))
        return f"{label}: {middle} {unit} ({low} to {high})"

    return f"| {name} | {cell(ours)} | {cell(best)} | {1 / ratio if unit == 'ms' else ratio:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/python -m bench.serving", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS, help="all by default")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each row (default 3)")
    parser.add_argument("--rufous", type=Path, help="use this binary instead of building one")
    parser.add_argument("--tokens", type=int, default=256, help="in each answer (default 256)")
    parser.add_argument("--prefix", type=int, default=3000, help="shared tokens (default 3000)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    rufous = Rufous((arguments.rufous or build_rufous()).resolve())
    setup = Setup(rufous, models.gguf(GRANITE), arguments.tokens, arguments.prefix)
    read_into_page_cache(setup.model)
    lines = ["| Row | Rufous | Against | Speed-up |", "| --- | --- | --- | --- |"]
    for name in arguments.rows or ROWS:
        rounds = [ROWS[name].run(setup) for _ in range(arguments.rounds)]
        note(f"{name}: {rounds}")
        lines.append(table_line(name, rounds))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
