"""Tabulate each fault's latency to disable the drive, and the excursion: python -m tools.board.cuts"""

import argparse
from contextlib import closing

from hil.config.boards import DEFAULT_BOARD_TARGET, list_mock_boards
from tests.harness.board import BoardHarness
from tests.harness.drive_shutdown import measure_drive_shutdown, prepare_moving_mass, prepare_stationary_mass

FAULT_KINDS = ("estop", "limit", "reboot", "hang", "jump", "frozen", "reversed")
INITIAL_CONDITIONS = {"at rest": prepare_stationary_mass, "at speed": prepare_moving_mass}


def generate_table_rows(board_name):
    yield f"| fault | {' | '.join(f'{name}: disabled after | excursion' for name in INITIAL_CONDITIONS)} |"
    yield "|---" * (1 + 2 * len(INITIAL_CONDITIONS)) + "|"
    for fault_kind in FAULT_KINDS:
        cells = []
        for prepare_mass in INITIAL_CONDITIONS.values():
            with closing(BoardHarness(board_name)) as harness:
                result = measure_drive_shutdown(harness, prepare_mass, fault_kind)
            latency_text = "not disabled" if result.latency_ms is None else f"{result.latency_ms:,} ms"
            cells += [latency_text, f"{result.min_position:.2f} to {result.max_position:.2f} m"]
        yield f"| `{fault_kind}` | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", choices=list_mock_boards(), default=DEFAULT_BOARD_TARGET)
    print("\n".join(generate_table_rows(parser.parse_args().board)))


if __name__ == "__main__":
    main()
