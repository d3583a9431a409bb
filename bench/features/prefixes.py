"""Saving a computed prompt, and going on from it in a new server."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import client, corpus, prompts
from bench.engines import Rufous
from bench.features import granite
from bench.features.contest import Contest, Figures, timed
from bench.server import Server, serving

PREFIX_TOKENS = 3000
CONTEXT = PREFIX_TOKENS + 512


def questions() -> list[list[int]]:
    """Two different things about the same text."""
    shared = prompts.encode(granite.FAMILY, corpus.prose())[:PREFIX_TOKENS]
    turns = granite.turns(granite.STORIES, 2)
    return [shared + prompts.encode(granite.FAMILY, turn) for turn in turns]


def ask(server: Server, prompt: list[int]) -> None:
    client.complete(server.port, prompt=prompt, max_tokens=1)


def flush(folder: str) -> None:
    """To the disk, and out of the page cache."""
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def stop(server: Server) -> None:
    """Rufous saves by itself, and has finished once it exits."""
    server.process.terminate()
    server.process.wait()


def slot(action: str, server: Server) -> None:
    client.post(server.port, f"/slots/0?action={action}", {"filename": "slot"})


def milliseconds(rufous: Rufous | None) -> Figures:
    """Of Rufous, or else of llama-server, which has to be told to save and to restore."""
    save = stop if rufous else partial(slot, "save")
    first, second = questions()
    with TemporaryDirectory() as folder:
        command = granite.theirs(CONTEXT, "--slot-save-path", folder)
        if rufous:
            command = ["env", f"RUFOUS_HOME={folder}", *granite.ours(rufous, CONTEXT)]
        with serving(command) as server:
            seconds = {"cold": timed(partial(ask, server, first))[1]}
            seconds["save"] = timed(partial(save, server))[1] + timed(partial(flush, folder))[1]
        with serving(command) as server:
            restoring = 0 if rufous else timed(partial(slot, "restore", server))[1]
            seconds["load"] = restoring + timed(partial(ask, server, second))[1]
    return {stage: 1000 * value for stage, value in seconds.items()}


def restart(rufous: Rufous) -> Figures:
    ours, theirs = milliseconds(rufous), milliseconds(None)
    return {Rufous.name: ours["load"], "cold": ours["cold"], granite.PEER: theirs["load"]}


def saving(rufous: Rufous) -> Figures:
    return {Rufous.name: milliseconds(rufous)["save"], granite.PEER: milliseconds(None)["save"]}


CONTESTS = [
    Contest("prefix-save", "from the answer until 3,000 tokens are on the disk", "ms", saving),
    Contest("prefix-load", "first token after them, in a new server", "ms", restart),
]
