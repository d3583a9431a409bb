"""Times one answer from the command line, the Rust library and the C library, in turns.

A shared machine's speed drifts by more from one second to the next than these programs differ. So
all three are started, and only one at a time is let run, for a moment and on a clock of its own.
"""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from random import sample
from tempfile import TemporaryDirectory

from bench import models
from bench.cache import REPOSITORY, note, run
from bench.engines import Rufous
from bench.features.contest import Contest, Figures
from bench.measure import read_into_page_cache
from bench.rows import GRANITE

CAPI = REPOSITORY / "crates/capi"
QUESTION = "Write a long essay on the history of navigation at sea."
# What the examples `stream.rs` and `chat.c` ask for.
EXAMPLE_OPTIONS = ("--ram=2G", "--device=cpu", "--temperature=0", "--max-tokens=256")
COMMAND_LINE = "`rufous run`"
TURN_SECONDS = 0.05

type Command = list[str | Path]


def compile_example(
    name: str, build: Path, folder: Path, *flags: str, static: bool = False
) -> Path:
    """Compiles a C example into `folder`, as docs/c-library.md says to."""
    shared: Command = [f"-L{build}", "-lrufous", f"-Wl,-rpath,{build}"]
    archive: Command = [build / "librufous.a", "-Wl,--gc-sections", "-lm", "-ldl"]
    source = [f"-I{CAPI / 'include'}", f"{CAPI}/examples/{name}.c", "-pthread"]
    run("gcc", *flags, *source, *(archive if static else shared), "-o", folder / name)
    return folder / name


class Program:
    """A command without caches, which is paused outside its turns."""

    def __init__(self, command: Command, cleanup: ExitStack) -> None:
        environment = os.environ | {"RUFOUS_HOME": cleanup.enter_context(TemporaryDirectory())}
        self.process = cleanup.enter_context(
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
            )
        )
        cleanup.callback(self.process.kill)
        self.process.send_signal(signal.SIGSTOP)
        self.output, self.clock = b"", 0.0
        self.arrivals: list[tuple[float, int]] = []
        """When each word came, and how long the output was then."""

    def take_turn(self) -> bool:
        """Whether it has more to write."""
        assert self.process.stdout
        pipe, start = self.process.stdout.fileno(), time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        while (left := start + TURN_SECONDS - time.perf_counter()) > 0:
            if select.select([pipe], [], [], left)[0]:
                if not (chunk := os.read(pipe, 1 << 16)):
                    if self.process.wait() != 0:
                        raise RuntimeError(f"{self.process.args!r} failed")
                    return False
                self.output += chunk
                if chunk.strip():
                    now = self.clock + time.perf_counter() - start
                    self.arrivals.append((now, len(self.output)))
        self.process.send_signal(signal.SIGSTOP)
        self.clock += time.perf_counter() - start
        return True


def race(commands: dict[str, Command]) -> dict[str, Program]:
    with ExitStack() as cleanup:
        programs = {name: Program(command, cleanup) for name, command in commands.items()}
        running = list(programs.values())
        while running:
            running = [program for program in running if program.take_turn()]
        return programs


def decode(rufous: Rufous) -> Figures:
    """Tokens a second in the second half of the text. The libraries are beside the binary."""
    build, model = rufous.binary.parent, models.gguf(GRANITE)
    read_into_page_cache(model)
    with TemporaryDirectory() as folder:
        commands: dict[str, Command] = {
            COMMAND_LINE: [rufous.binary, "run", "-m", model, *EXAMPLE_OPTIONS, QUESTION],
            "Rust library": [build / "examples/stream", model, QUESTION],
            "C library": [compile_example("chat", build, Path(folder), "-O2"), model, QUESTION],
        }
        record = json.loads(race({"json": [*commands[COMMAND_LINE], "--json"]})["json"].output)
        programs = race(dict(sample(list(commands.items()), len(commands))))
    note(json.dumps(record["text"][:200]))

    def rate(name: str) -> float:
        if programs[name].output.decode().strip() != record["text"].strip():
            raise RuntimeError(f"{name} gave another text")
        # During the first half, experts are still being loaded.
        arrivals = programs[name].arrivals
        (start, written), (end, length) = arrivals[len(arrivals) // 2], arrivals[-1]
        return len(record["tokens"]) * (length - written) / length / (end - start)

    return {name: rate(name) for name in commands}


CONTESTS = [
    Contest("libraries", "the command line against the Rust and C examples", "tok/s", decode)
]
