"""The fastest this machine could run a row, from what `rufous bench` measures."""

import json
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench import models
from bench.rows import Row, Work

FLOAT_FORMATS = ("F16", "F32")


@dataclass(frozen=True)
class Limit:
    tokens_per_second: float
    resource: str


@cache
def _probe(rufous: Path, model: str) -> dict[str, dict[str, float]]:
    command = [str(rufous), "bench", "--json", "--machine-only", "-m", str(models.gguf(model))]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def limit(rufous: Path, row: Row, disk_bytes_per_token: float) -> Limit | None:
    """The disk's limit is for the bytes Rufous did read: a better cache would raise it."""
    if row.work is Work.FIRST_TOKEN:
        return None
    probe = _probe(rufous, row.model)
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
        limits.append(Limit(rate / disk_bytes_per_token, f"disk, {rate / 1e9:.2f} GB/s"))
    return min(limits, key=lambda limit: limit.tokens_per_second)
