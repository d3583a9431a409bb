"""What the benchmark measures."""

from dataclasses import dataclass
from enum import Enum

from bench.models import GRID_FORMATS, SINGLE_FORMATS
from bench.synthetic import FAMILY_LAYERS


class Work(Enum):
    DECODE = "decode"
    PREFILL = "prefill"
    FIRST_TOKEN = "first token"


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    work: Work
    prompt_tokens: int
    output_tokens: int
    cap: str | None = None
    peer_flags: tuple[str, ...] = ()

    @property
    def context(self) -> int:
        return (self.prompt_tokens + self.output_tokens) // 512 * 512 + 512

    @property
    def description(self) -> str:
        place = f"{self.cap}iB cap" if self.cap else "in RAM"
        return f"{self.model}, {place}, {self.work.value}, {self.prompt_tokens}-token prompt"


def decode_and_prefill(name: str, model: str) -> list[Row]:
    return [
        Row(f"{name}-decode", model, Work.DECODE, 48, 128),
        Row(f"{name}-prefill", model, Work.PREFILL, 500, 1),
    ]


def _in_format(name: str) -> str:
    return f"granite-{name}-repeated" if name in GRID_FORMATS else f"granite-{name}"


GRANITE = "granite-Q4_K_M"
# Repacking copies the weights out of the mapped file: it takes time, and is fatal under a cap.
IN_PLACE = ("--no-repack", "--no-warmup", "--fit", "off")

DEFAULT_ROWS = [
    *decode_and_prefill("granite", GRANITE),
    Row("granite-long-decode", GRANITE, Work.DECODE, 4000, 64, peer_flags=("-fa", "off")),
    Row("granite-first-token", GRANITE, Work.FIRST_TOKEN, 48, 1, peer_flags=IN_PLACE),
    Row("granite-capped-decode", GRANITE, Work.DECODE, 48, 32, "512M", IN_PLACE),
    Row("wide-capped-decode", "wide8", Work.DECODE, 48, 32, "3G", IN_PLACE),
    Row("wide-capped-prefill", "wide8", Work.PREFILL, 500, 1, "3G", IN_PLACE),
    *decode_and_prefill("smollm2", "smollm2-Q8_0"),
]
ROWS = [
    *DEFAULT_ROWS,
    Row("granite-short-prefill", GRANITE, Work.PREFILL, 10, 1),
    Row("granite-long-prefill", GRANITE, Work.PREFILL, 2000, 1),
    Row("granite-longest-prefill", GRANITE, Work.PREFILL, 32_000, 16),
    Row("granite-least-decode", GRANITE, Work.DECODE, 48, 32, "192M", IN_PLACE),
    *decode_and_prefill("smollm2-bf16", "smollm2-BF16"),
    *decode_and_prefill("qwen3.6", "synthetic-qwen3.6-8-layers"),
    Row("qwen3.6-capped-decode", "synthetic-qwen3.6", Work.DECODE, 48, 128, "8G", IN_PLACE),
    Row("glm-5.2-capped-decode", "synthetic-glm-5.2-30GB", Work.DECODE, 48, 128, "8G"),
    *(
        row
        for name, layers in FAMILY_LAYERS.items()
        for row in decode_and_prefill(f"family-{name}", f"synthetic-{name}-{layers}-layers")
    ),
    *(
        row
        for name in SINGLE_FORMATS
        for row in decode_and_prefill(f"format-{name.lower()}", _in_format(name))
    ),
]
