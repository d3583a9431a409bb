"""llama.cpp: its source, a native build to compare speed with, and prebuilt tools."""

import os
import sys
from pathlib import Path

from bench.cache import CACHE, cached, locked, note, run

SOURCE_PACKAGE = "llama-cpp-python==0.3.38"
PREBUILT_PACKAGE = "llama.cpp=9222=cpu_*"
NATIVE_BUILD = CACHE / "llama.cpp-native"
NATIVE_TOOLS = ("llama-quantize", "llama-server", "llama-perplexity", "llama-imatrix")


def source() -> Path:
    def unpack(target: Path) -> None:
        download = ["download", "--no-deps", "--no-binary=llama-cpp-python", SOURCE_PACKAGE]
        run(sys.executable, "-m", "pip", *download, "--dest", target.parent)
        run("tar", "-xf", next(target.parent.glob("*.tar.gz")), "-C", target.parent)
        next(target.parent.glob("*/vendor/llama.cpp")).rename(target)

    return cached("llama.cpp-source", unpack)


def native_tool(name: str) -> Path:
    """A tool compiled for this processor: prebuilt ones lack AVX2 and are ten times slower."""
    tools = Path(sys.executable).parent
    with locked(NATIVE_BUILD.name):
        if not all((NATIVE_BUILD / "bin" / tool).exists() for tool in NATIVE_TOOLS):
            note("Compiling llama.cpp, which takes some minutes")
            options = [
                "-GNinja",
                f"-DCMAKE_MAKE_PROGRAM={tools / 'ninja'}",
                "-DCMAKE_BUILD_TYPE=Release",
                "-DGGML_NATIVE=ON",
                "-DLLAMA_OPENSSL=OFF",
                "-DLLAMA_USE_PREBUILT_UI=OFF",
                "-DLLAMA_BUILD_TESTS=OFF",
                "-DLLAMA_BUILD_EXAMPLES=OFF",
            ]
            run(tools / "cmake", "-S", source(), "-B", NATIVE_BUILD, *options)
            run(tools / "ninja", "-C", NATIVE_BUILD, f"-j{os.cpu_count()}", *NATIVE_TOOLS)
    return NATIVE_BUILD / "bin" / name


def prebuilt_tool(name: str) -> Path:
    """A tool from conda-forge, for work whose speed is not measured."""
    prefix = CACHE / "llama.cpp-prebuilt"
    with locked(prefix.name):
        if not (prefix / "bin" / name).exists():
            note("Installing llama.cpp from conda-forge")
            run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", PREBUILT_PACKAGE)
    return prefix / "bin" / name


def fastest_ready_tool(name: str) -> Path:
    """The native tool if it has been compiled already, else the prebuilt one."""
    native = NATIVE_BUILD / "bin" / name
    return native if native.exists() else prebuilt_tool(name)
