"""What serving adds: concurrent requests, and HTTP."""

import json
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.cache import note
from bench.engines import Rufous
from bench.features import granite
from bench.features.contest import Contest, Figures

# The peer is run with each of these, and its best counts.
PEER_FLAGS = (("-fa", "on"), ("-fa", "off"), ("-fa", "on", "-kvu"), ("-fa", "off", "-kvu"))
CONTEXT = 512
TOKENS = 256


def at_once(requests: int, tokens: int, rufous: Rufous) -> Figures:
    def total_rate(command: list[str]) -> float:
        """From the first request sent to the last token received, so the prompts count too."""
        with granite.warmed_up(command) as server:
            runs = granite.ask_at_once(server, granite.turns(granite.TASKS, requests), tokens)
        note(f"{Path(command[0]).name}: {json.dumps([run.text[:60] for run in runs])}")
        seconds = max(run.last_token for run in runs) - min(run.sent for run in runs)
        return requests * tokens / seconds

    peers = (granite.theirs(CONTEXT, *flags, requests=requests) for flags in PEER_FLAGS)
    return {
        Rufous.name: total_rate(granite.ours(rufous, CONTEXT)),
        granite.PEER: max(map(total_rate, peers)),
    }


def http(rufous: Rufous) -> Figures:
    """Decode as the client of a stream sees it, against the command line's own figure."""
    [turn] = granite.turns(granite.STORIES, 1)
    with granite.warmed_up(granite.ours(rufous, CONTEXT)) as server:
        [timing] = granite.ask_at_once(server, [turn], TOKENS)

    binary, _serve, *options = granite.ours(rufous, CONTEXT)
    options += ["--raw", "--json", "--temperature=0", "--ignore-eos", f"-n{TOKENS}"]
    with TemporaryDirectory() as home:
        command = ["env", f"RUFOUS_HOME={home}", binary, "run", *options, turn]
        answer = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    if answer["text"] != timing.text:
        raise RuntimeError(f"the answers differ: {answer['text']!r} and {timing.text!r}")
    over_http = (TOKENS - 1) / (timing.last_token - timing.first_token)
    return {"HTTP": over_http, "command line": answer["decode_tokens_per_second"]}


CONTESTS = [
    Contest("4-requests", "four answers at once, in all", "tok/s", partial(at_once, 4, TOKENS)),
    Contest("16-requests", "sixteen short ones", "tok/s", partial(at_once, 16, TOKENS // 4)),
    Contest("http", "a stream against the command line", "tok/s", http),
]
