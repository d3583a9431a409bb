import os
from pathlib import Path

import pytest

from bench import models
from bench.engines import Rufous, build_rufous


@pytest.fixture(scope="session")
def rufous() -> Rufous:
    """The binary that RUFOUS_BINARY names, or else a fresh release build."""
    return Rufous(Path(os.environ.get("RUFOUS_BINARY") or build_rufous()).resolve())


@pytest.fixture(scope="session")
def granite() -> Path:
    return models.gguf("granite-Q4_K_M")


@pytest.fixture(autouse=True)
def empty_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RUFOUS_HOME", str(tmp_path / "home"))
