"""The real coding agents, installed in the development cache, and a model small enough for them."""

import json
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from bench import models
from bench.cache import CACHE, REPOSITORY, cached, locked, run

CONTEXT = 65536
NODE_PACKAGE = "nodejs>=22.19"


@dataclass(frozen=True)
class Agent:
    name: str
    package: str
    first_turn: str
    """The arguments that come before a prompt."""
    next_turn: str
    files: dict[str, str] = field(default_factory=dict)
    """The user's configuration: it names another model, and turns off what it can of telemetry."""


AGENTS = [
    Agent(
        "claude",
        "@anthropic-ai/claude-code@2.1.358",
        "--print",
        "--continue --print",
        {".claude/settings.json": '{"model": "other", "env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}'},
    ),
    Agent(
        "codex",
        "@openai/codex@0.177.4",
        "exec --skip-git-repo-check -c hide_agent_reasoning=true",
        "exec --skip-git-repo-check resume --last",
        {
            ".codex/config.toml": 'model = "other"\ncheck_for_update_on_startup = false\n'
            "analytics.enabled = false\nfeatures.plugins = false\n"
        },
    ),
    Agent(
        "opencode",
        "opencode-ai@1.19.5",
        "run",
        "run --continue",
        {
            ".config/opencode/opencode.json": '{"$schema": "https://opencode.ai/config.json", '
            '"autoupdate": false, "agent": {"build": {"model": "other/other"}}}'
        },
    ),
    Agent(
        "pi",
        "@earendil-works/pi-coding-agent@1.11.0",
        "--print",
        "--continue --print",
        {".pi/agent/settings.json": '{"defaultProvider": "other", "defaultModel": "other"}'},
    ),
    Agent(
        "hermes",
        "hermes-agent==0.19.0",
        "chat --quiet --query",
        "chat --continue --quiet --query",
        {".hermes/config.yaml": "model: {provider: other}\n"},
    ),
]

QUIET = {
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "HERMES_DISABLE_LAZY_INSTALLS": "1",
    "TIRITH_ENABLED": "0",
    "npm_config_offline": "true",
}


def install(agent: Agent) -> list[Path]:
    """The folders that the agent needs on its PATH."""
    node = CACHE / "agents/node"
    prefix = CACHE / "agents" / agent.package.replace("/", "-")
    is_python = "==" in agent.package
    programs = prefix / ("bin" if is_python else "node_modules/.bin")
    with locked("agents"):
        if not (node / "bin/node").exists():
            run("micromamba", "create", "-y", "-p", node, "-c", "conda-forge", NODE_PACKAGE)
        if not (programs / agent.name).exists():
            if is_python:
                run(sys.executable, "-m", "venv", prefix)
                run(programs / "pip", "install", "--no-compile", agent.package)
            else:
                run("npm", "install", "--no-audit", "--prefix", prefix, agent.package)
    return [programs, node / "bin"]


def tiny_model() -> Path:
    """One random layer with Granite's tokenizer and template: its prompts without its cost."""

    def make(folder: Path) -> None:
        real, tiny = models.safetensors("granite"), REPOSITORY / "fixtures/granitemoe"
        folder.mkdir()
        for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
            shutil.copy(real / name, folder)
        config, real_config = (json.loads((at / "config.json").read_text()) for at in (tiny, real))
        config |= {key: real_config[key] for key in ("vocab_size", "bos_token_id", "eos_token_id")}
        config |= {"num_hidden_layers": 1, "max_position_embeddings": CONTEXT}
        (folder / "config.json").write_text(json.dumps(config))

        tensors = load_file(tiny / "model.safetensors")
        tensors = {n: t for n, t in tensors.items() if ".layers." not in n or ".layers.0." in n}
        torch.manual_seed(0)
        embedding = torch.randn(config["vocab_size"], config["hidden_size"]) / 100
        save_file(tensors | {"model.embed_tokens.weight": embedding}, folder / "model.safetensors")

    return cached("models/granite-tiny", make)
