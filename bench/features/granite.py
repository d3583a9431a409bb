"""Servers of Granite in RAM, and things to ask them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench import client, models, peer, prompts
from bench.engines import Rufous
from bench.features.contest import Figures
from bench.measure import read_into_page_cache
from bench.rows import GRANITE
from bench.server import Server, serving

FAMILY = models.family_of(GRANITE)
PEER = "llama-server"

# Different subjects, so that the requests do not all want the same experts.
STORIES = {
    "historian": "Write a long essay on the fall of the Roman Republic.",
    "novelist": "Write a long story about a lighthouse keeper.",
    "chemist": "Explain in detail how a lithium-ion battery works.",
    "traveller": "Describe a long walk across Iceland.",
}
TASKS = {
    "programmer": "Write a Python module that parses and evaluates arithmetic, with tests.",
    **STORIES,
    **{
        role: f"Describe your work as a {role} in detail, for someone who wants to learn it."
        for role in ("baker", "judge", "miner", "nurse", "pilot", "sailor", "dentist", "welder")
    },
    "mathematician": "Prove that there are infinitely many primes, in three ways.",
    "referee": "Explain the rules of chess.",
    "gardener": "Plan a vegetable garden, month by month.",
}


def chat_turn(role: str, task: str) -> str:
    """The role also comes first, so that no two turns share even a token of their prefix."""
    messages = [{"role": "system", "content": f"A {role}."}, {"role": "user", "content": task}]
    template = prompts.tokenizer(FAMILY).apply_chat_template
    return f"{role}\n{template(messages, tokenize=False, add_generation_prompt=True)}"


def turns(tasks: dict[str, str], count: int) -> list[str]:
    return [chat_turn(*task) for task in tasks.items()][:count]


def ours(rufous: Rufous, context: int, draft: str = "off") -> list[str]:
    return rufous.serve(models.gguf(GRANITE), f"--draft={draft}", f"--context={context}")


def theirs(context: int, *flags: str, requests: int = 1) -> list[str]:
    server = [str(peer.native_tool(PEER)), "-m", str(models.gguf(GRANITE)), "--no-ui"]
    sizes = ["--parallel", str(requests), "-c", str(requests * context), "--cache-ram", "0"]
    return [*server, *sizes, *flags]


@contextmanager
def warmed_up(command: list[str]) -> Iterator[Server]:
    read_into_page_cache(models.gguf(GRANITE))
    with serving(command) as server:
        client.time_completion(server.port, prompts.warm_up(FAMILY), 8)
        yield server


def ask_at_once(server: Server, texts: list[str], tokens: int) -> list[client.Timing]:
    encoded = [prompts.encode(FAMILY, text) for text in texts]
    with ThreadPoolExecutor(len(texts)) as pool:
        return list(pool.map(lambda ids: client.time_completion(server.port, ids, tokens), encoded))


def on_both(measure: Callable[[int], float], rufous: Rufous) -> Figures:
    """`measure` is given each server's port."""
    # Only Rufous limits the text that it tokenizes to the context.
    commands = {Rufous.name: ours(rufous, 131_072), PEER: theirs(4096)}
    figures = {}
    for name, command in commands.items():
        with warmed_up(command) as server:
            figures[name] = measure(server.port)
    return figures
