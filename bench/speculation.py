"""Measures speculation: rewriting a file, where copying pays, and prose, where it must not hurt."""

import argparse
import inspect
import json
import textwrap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import client, models, peer, prompts
from bench.cache import note
from bench.engines import Rufous, build_rufous
from bench.measure import read_into_page_cache
from bench.report import figure
from bench.rows import GRANITE
from bench.server import capped, serving
from bench.serving import FAMILY, TASKS, chat_turn

CONTEXT = 2048
PEER = "llama-server --spec-default"


def rewrite() -> list[str]:
    functions: list[Callable[..., object]] = [textwrap.wrap, textwrap.fill, textwrap.shorten]
    source = "\n".join(map(inspect.getsource, functions))
    task = "Rename the parameter `text` to `passage` in this file. Answer with the whole file."
    return [chat_turn("programmer", f"{task}\n\n```python\n{source}```")]


def prose(count: int) -> Callable[[], list[str]]:
    stories = [task for task in TASKS if task[0] != "programmer"]
    stories.append(("traveller", "Describe a long walk across Iceland."))
    return lambda: [chat_turn(*task) for task in stories[:count]]


@dataclass(frozen=True)
class Row:
    turns: Callable[[], list[str]]
    tokens: int
    model: str = GRANITE
    cap: str | None = None
    with_peer: bool = False


ROWS = {
    "rewrite": Row(rewrite, 320, with_peer=True),
    "capped-rewrite": Row(rewrite, 128, "wide8", "3G"),
    "prose": Row(prose(1), 384),
    "four-prose": Row(prose(4), 256),
    "capped-prose": Row(prose(1), 64, "wide8", "3G"),
    "capped-four-prose": Row(prose(4), 32, "wide8", "3G"),
}


def commands(row: Row, rufous: Rufous) -> dict[str, list[str]]:
    model = models.gguf(row.model)
    found = {
        f"--draft {draft}": rufous.serve(model, f"--draft={draft}", f"--context={CONTEXT}")
        for draft in ("auto", "off")
    }
    if row.with_peer:
        server = [str(peer.native_tool("llama-server")), "-m", str(model), "-c", str(CONTEXT)]
        found[PEER] = [*server, "--parallel", "1", "--no-ui", "--spec-default"]
    return found


def decode(row: Row, command: list[str]) -> tuple[float, list[str]]:
    """All requests' tokens a second, from the first token of any, and their texts."""
    model, turns = models.gguf(row.model), [prompts.encode(FAMILY, turn) for turn in row.turns()]
    if not row.cap:
        read_into_page_cache(model)
    wrapper = capped(row.cap, model) if row.cap else None
    with serving(command, wrapper) as server, ThreadPoolExecutor(len(turns)) as pool:
        runs = list(pool.map(lambda it: client.time_completion(server.port, it, row.tokens), turns))
    seconds = max(run.last_token for run in runs) - min(run.first_token for run in runs)
    return len(runs) * (row.tokens - 1) / seconds, [run.text for run in runs]


def table_lines(name: str, rufous: Rufous, rounds: int) -> list[str]:
    engines = commands(ROWS[name], rufous)
    rates: dict[str, list[float]] = {label: [] for label in engines}
    texts: dict[str, list[str]] = {}
    for _ in range(rounds):
        for label, command in engines.items():
            rate, texts[label] = decode(ROWS[name], command)
            rates[label].append(rate)
            note(f"{name}, {label}: {figure(rate)} {json.dumps(texts[label][0][:200])}")
        if texts["--draft auto"] != texts["--draft off"]:
            raise RuntimeError(f"{name}: speculation changed the text")

    def cell(label: str) -> str:
        low, middle, high = (figure(pick(rates[label])) for pick in (min, median, max))
        return f"{middle} ({low} to {high})"

    ours, *others = rates
    ratios = {other: median(rates[ours]) / median(rates[other]) for other in others}
    return [f"| {name} | {cell(ours)} | `{it}`: {cell(it)} | {ratios[it]:.2f}x |" for it in others]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/python -m bench.speculation", description=__doc__)
    parser.add_argument("rows", nargs="*", choices=ROWS, help="all by default")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each row (default 3)")
    parser.add_argument("--rufous", type=Path, help="use this binary instead of building one")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    rufous = Rufous((arguments.rufous or build_rufous()).resolve())
    lines = ["| Row | `--draft auto`, tok/s | Against | Speed-up |", "| --- | --- | --- | --- |"]
    for name in arguments.rows or ROWS:
        lines += table_lines(name, rufous, arguments.rounds)
    print("\n".join(lines))


if __name__ == "__main__":
    main()
