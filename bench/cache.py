"""The development cache: everything slow to make is made once, outside the repository."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("RUFOUS_DEV_CACHE", Path.home() / ".cache/rufous-dev"))


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path) -> str:
    """Runs a command and returns its output, which is shown only if it fails."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False
    )
    if result.returncode != 0:
        raise RuntimeError(f"`{' '.join(words)}` failed:\n{result.stdout[-4000:]}")
    return result.stdout


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Keeps two processes from making the same thing at once."""
    path = CACHE / "locks" / name.replace("/", "-")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder `name`. `make` writes it aside, so it appears whole or not at all."""
    path = CACHE / name
    with locked(name):
        if not path.exists():
            note(f"Making {path}")
            draft = CACHE / "partial" / name.replace("/", "-")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(draft / path.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft / path.name).rename(path)
            shutil.rmtree(draft)
    return path
