"""Time, memory and accuracy on solids, and on a saturating core. Each solve has a fresh process on one core.

    python benchmarks/solids.py [NAME ...] [--max-seconds 60]

The problems are in benchmarks/solids/. A reference is a closed form, a recorded value, or NGSolve's from the same run,
which needs the peers' environment. The exit status is 1 unless each is solved and each bar covers its reference.
"""

import argparse
import json
import math
import multiprocessing
import os
from pathlib import Path

from solid_references import REFERENCES
from speed import COMMAND, run

PROBLEMS = Path(__file__).parent / "solids"


def measured(name, max_seconds):
    """Prints a row, and one for each answer. Returns whether it is solved with bars that cover."""
    command = [*COMMAND, "solve", str(PROBLEMS / f"{name}.toml"), "--json", "--max-seconds", str(max_seconds)]
    output, seconds, megabytes = run(command, cores=[max(os.sched_getaffinity(0))])
    report = json.loads(output or "{}")
    verdict = report.get("verdict", "crashed")
    cells = report.get("method", {}).get("cells", 1)
    print(f"{name:13} {verdict:11} {cells:5} cells {seconds:6.1f} s {megabytes / 1024:5.2f} GB", flush=True)
    if verdict != "solved":
        print(f"    {report.get('message', '')}")
    if not report.get("answers"):
        return False
    source, references = apart(REFERENCES[name])
    covered = [compared(key, report["answers"][key], *references[key], source) for key in references]
    return verdict == "solved" and all(covered)


def apart(function):
    """In a process of its own, since a child's peak memory starts from that of its parent."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function)


def compared(key, answer, right, known_to, source):
    """Prints a row. Returns whether the answer's bar reaches the reference, to within what that is known."""
    value, bar = (math.nan if answer[own] is None else answer[own] for own in ("value", "error"))
    miss = abs(value - right)
    covers = miss <= bar + known_to
    print(
        f"    {key:12} {value:13.8g} ± {bar:7.1e}   {source:11} {right:13.8g} ± {known_to:5.0e}"
        f"   off by {miss:7.1e}   {'covered' if covers else 'NOT COVERED'}",
        flush=True,
    )
    return covers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(REFERENCES)}")
    parser.add_argument("--max-seconds", type=float, default=60)
    options = parser.parse_args()
    if unknown := set(options.names) - set(REFERENCES):
        parser.error(f"no such solid: {', '.join(sorted(unknown))}")
    passed = [measured(name, options.max_seconds) for name in options.names or REFERENCES]
    return not all(passed)


if __name__ == "__main__":
    raise SystemExit(main())
