"""One run of one row on one engine. Each has a new server, so no prompt is ever cached."""

from dataclasses import dataclass
from pathlib import Path

from bench import client, models, prompts, synthetic
from bench.engines import Engine
from bench.replay import Routing
from bench.rows import Row, Work
from bench.server import capped, launch, serving


@dataclass(frozen=True)
class Run:
    value: float
    """Tokens a second, or milliseconds to the first token."""
    text: str
    disk_bytes_per_token: float = 0
    routing: Routing | None = None
    """Of a synthetic model under a cap, if the engine logs it."""


def read_into_page_cache(model: Path) -> None:
    with model.open("rb") as file:
        while file.read(1 << 24):
            pass


def measure(row: Row, engine: Engine) -> Run:
    model, family = models.gguf(row.model), models.family_of(row.model)
    command, prompt = engine.command(row, model), prompts.essay(family, row.prompt_tokens)
    if not row.cap:
        read_into_page_cache(model)
    if row.work is Work.FIRST_TOKEN:
        return _first_token(command, prompt)

    is_synthetic = row.model in synthetic.NAMES
    sampling = synthetic.SAMPLING if is_synthetic else client.GREEDY
    if is_synthetic and row.cap:
        command = ["env", "RUFOUS_LOG=trace", *command]
    with serving(command, capped(row.cap, model) if row.cap else None) as server:
        if not row.cap:
            client.time_completion(server.port, prompts.warm_up(family), 8)
        reads = [server.bytes_read()]
        timing = client.time_completion(
            server.port,
            prompt,
            row.output_tokens,
            lambda: reads.append(server.bytes_read()),
            sampling,
        )
        reads.append(server.bytes_read())
        routing = Routing.parse(server.log.read_text(errors="replace"))

    if row.work is Work.PREFILL:
        tokens, seconds, read = len(prompt), timing.first_token - timing.sent, reads[1] - reads[0]
    else:
        tokens = row.output_tokens - 1
        seconds, read = timing.last_token - timing.first_token, reads[2] - reads[1]
    return Run(tokens / seconds, timing.text, read / tokens, routing)


def _first_token(command: list[str], prompt: list[int]) -> Run:
    # An engine may answer before it calls itself healthy, so the request is its own probe.
    with launch(command) as server:
        timing = server.once_ready(lambda port: client.time_completion(port, prompt, 1))
    return Run(1000 * (timing.first_token - server.started), timing.text)
