"""How each engine's server is started."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from bench.cache import REPOSITORY
from bench.rows import Row


def build_rufous() -> Path:
    """The binary, with the C library and the Rust examples beside it."""
    command = ["cargo", "build", "--release", "--lib", "--bins", "--examples"]
    command.append("--message-format=json-render-diagnostics")
    build = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True)
    messages = map(json.loads, build.stdout.splitlines())
    programs = (Path(message.get("executable") or "") for message in messages)
    return next(program for program in programs if program.stem == "rufous")


@dataclass(frozen=True)
class Rufous:
    name: ClassVar[str] = "Rufous"
    binary: Path

    def serve(self, model: Path, *options: str) -> list[str]:
        return [str(self.binary), "serve", f"--model={model}", "--device=cpu", *options]

    def command(self, row: Row, model: Path) -> list[str]:
        return self.serve(model, "--draft=off", f"--context={row.context}")


@dataclass(frozen=True)
class LlamaCpp:
    name: ClassVar[str] = "llama.cpp"
    binary: Path

    def command(self, row: Row, model: Path) -> list[str]:
        options = ["-c", str(row.context), "--parallel", "1", "--cache-ram", "0", "--no-ui"]
        return [str(self.binary), "-m", str(model), *options, *row.peer_flags]


type Engine = Rufous | LlamaCpp
