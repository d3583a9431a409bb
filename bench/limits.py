"""The fastest this machine could run a row, from what `rufous bench` measures."""

import json
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bench import models
from bench.measure import Run
from bench.rows import Row, Work

FLOAT_FORMATS = ("F16", "F32")


@dataclass(frozen=True)
class Limit:
    tokens_per_second: float
    resource: str


@cache
def _ask(rufous: Path, *arguments: str) -> Any:
    command = [str(rufous), *arguments, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def disk_bytes_needed(rufous: Path, row: Row, run: Run) -> float:
    """What a token would read if the cache had all of the cap that the model can spare.

    Without the run's routing it is what Rufous did read, which a better cache would lower.
    """
    if not run.routing:
        return run.disk_bytes_per_token
    options = [f"--model={models.gguf(row.model)}", f"--ram={row.cap}", f"--context={row.context}"]
    plan = _ask(rufous, "plan", "--sizes-only", *options)
    spare = plan["budget"] - plan["dense_bytes"] - plan["context_bytes"]
    return run.routing.missed_bytes(spare, row.output_tokens - 1)


def limit(rufous: Path, row: Row, disk_bytes_per_token: float) -> Limit | None:
    if row.work is Work.FIRST_TOKEN:
        return None
    probe = _ask(rufous, "bench", "--machine-only", f"--model={models.gguf(row.model)}")
    machine, model = probe["machine"], probe["model"]

    limits = []
    if row.work is Work.DECODE:
        history = row.prompt_tokens + row.output_tokens / 2
        traffic = model["bytes_per_token"] + history * model["kv_bytes_per_token"]
        bandwidth = machine["memory_bytes_per_second"]
        limits.append(Limit(bandwidth / traffic, f"memory, {bandwidth / 1e9:.1f} GB/s"))
    else:
        kind = "f32" if row.model.endswith(FLOAT_FORMATS) else "int8"
        peak = machine[f"{kind}_macs_per_second"]
        limits.append(Limit(peak / model["macs_per_token"], f"{kind}, {peak / 1e9:.0f} GMAC/s"))
    if row.cap and disk_bytes_per_token:
        rate = machine["disk_bytes_per_second"]
        resource = f"disk, {disk_bytes_per_token / 1e6:.0f} MB at {rate / 1e9:.2f} GB/s"
        limits.append(Limit(rate / disk_bytes_per_token, resource))
    return min(limits, key=lambda limit: limit.tokens_per_second)
