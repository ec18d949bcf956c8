"""Run the fault scenarios: python -m benchmarks.faults [NAME...] [--quick]"""

from __future__ import annotations

import argparse
import sys

from standcount.simulation.strip import Strip
from tests.support.faults.scenarios import SCENARIOS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SCENARIOS))
    parser.add_argument(
        "--quick", action="store_true", help="the short variants that the tests run"
    )
    args = parser.parse_args()
    if unknown := set(args.names) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    strip, all_passed = Strip(), True
    for name in args.names or SCENARIOS:
        print(f"{name}: {SCENARIOS[name].__doc__}", flush=True)
        for is_ok, text in SCENARIOS[name](strip, not args.quick).format_lines():
            print(f"  {'ok  ' if is_ok else 'FAIL'} {text}", flush=True)
            all_passed &= is_ok
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
