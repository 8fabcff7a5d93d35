"""Feed corrupted frames, each followed by a valid one, to both parsers: python -m tools.board.fuzz"""

import argparse

from tests.harness.frame_fuzzing import fuzz_parsers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    frame_count = fuzz_parsers(options.frames, options.seed)
    print(f"{frame_count:,} corrupted frames: none accepted, and no valid frame lost")


if __name__ == "__main__":
    main()
