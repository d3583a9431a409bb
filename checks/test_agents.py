"""Each real agent completes two turns through `rufous launch`, and the second is cached.

bench/python -m pytest -m agents -rP
RUFOUS_AGENT_MODEL=granite-Q4_K_M bench/python -m pytest -m agents -rP
"""

import json
import os
import socket
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from bench import models
from bench.engines import Rufous
from bench.server import serving
from checks import agents
from checks.agents import AGENTS, Agent

TURN_SECONDS = 3600
PROMPTS = ("Say hello, in one short sentence and without tools.", "Now say goodbye, the same way.")


@pytest.fixture
def port(rufous: Rufous) -> Iterator[int]:
    options = [f"--context={agents.CONTEXT}", "--seed=1"]
    if name := os.environ.get("RUFOUS_AGENT_MODEL"):
        command = rufous.serve(models.gguf(name), *options)
    else:
        # A random model never ends its turn, but soon writes this.
        command = rufous.serve(agents.tiny_model(), *options, "--stop=z")
    with serving(command) as server:
        yield server.port


@pytest.fixture
def dead_proxy() -> Iterator[dict[str, str]]:
    """A port of ours that refuses connections, so that an agent reaches only the server."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        yield dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), url)


def totals(port: int) -> Counter[str]:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/status")
        return Counter(json.load(connection.getresponse())["engine"])


@pytest.mark.agents
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_the_second_turn_is_cached(
    agent: Agent, rufous: Rufous, port: int, dead_proxy: dict[str, str], tmp_path: Path
) -> None:
    home, project = tmp_path / "user", tmp_path / "project"
    project.mkdir()
    for name, text in agent.files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
    path = os.pathsep.join([*map(str, agents.install(agent)), os.defpath])
    environment = {"HOME": str(home), "PATH": path} | agents.QUIET | dead_proxy

    def turn(arguments: str, prompt: str) -> Counter[str]:
        before = totals(port)
        command = [rufous.binary, "launch", agent.name, f"--port={port}", "--"]
        result = subprocess.run(
            [*command, *arguments.split(), prompt],
            cwd=project,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TURN_SECONDS,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert result.stdout.strip(), result.stderr
        used = totals(port) - before
        counts = f"{used['cached_tokens']} of {used['prompt_tokens']} tokens cached"
        print(f"{agent.name}: {used['requests']} requests, {counts}: {result.stdout[:200]!r}")
        return used

    first, second = turn(agent.first_turn, PROMPTS[0]), turn(agent.next_turn, PROMPTS[1])
    assert first["generated_tokens"] and second["generated_tokens"]
    assert not first["failures"] and not second["failures"]
    assert second["cached_tokens"] >= 0.9 * second["prompt_tokens"]
    assert {name: (home / name).read_text() for name in agent.files} == agent.files
