"""Makes the peer and models ahead of time, and prints their paths. Nothing is made twice."""

import argparse

from bench import models, peer

USUAL = ["granite-Q4_K_M", "granite-BF16", "smollm2-BF16", "smollm2-Q8_0", "wide8", "peer"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/python -m bench.prepare", description=__doc__)
    parser.add_argument("names", nargs="*", default=USUAL, help="peer, FAMILY-FORMAT or wideFACTOR")
    for name in parser.parse_args().names:
        print(peer.native_tool("llama-server") if name == "peer" else models.gguf(name), flush=True)


if __name__ == "__main__":
    main()
