"""Time, memory and accuracy on real parts, beside NGSolve. Each solve has a fresh process.

    python benchmarks/parts/run.py               # five parts, and plates with 10 to 190 holes
    python benchmarks/parts/run.py FILE.toml...  # any problems, with no reference

It needs the peers' environment. A reference is NGSolve's at order 8, and its own error is the change from order 6.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from functools import partial
from pathlib import Path

from shapes import PARTS, holes

import pinnwright as pw


def _measured(build):
    started = time.perf_counter()
    report = pw.solve(build()).report
    return report, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _reference(name):
    import references

    coarse, started = getattr(references, name)(6), time.perf_counter()
    fine = getattr(references, name)(8)
    return {
        key: (value, abs(value - coarse[key])) for key, value in fine.items()
    }, time.perf_counter() - started


def apart(function, argument):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, (argument,))


def row(name, build):
    report, seconds, gigabytes = apart(_measured, build)
    print(
        f"{name:20} {report.verdict:10} {report.method.get('cells', 1):5} cells {seconds:6.2f} s {gigabytes:5.2f} GB",
        flush=True,
    )
    return report, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="problem files, or names of parts")
    only, failed = parser.parse_args().only, False
    if files := [Path(name) for name in only if name not in (*PARTS, "holes")]:
        times = [row(path.stem, partial(pw.Problem.from_file, path))[1] for path in files]
        print(f"median {statistics.median(times):.2f} s")
    for name in (name for name in PARTS if name in only or not only):
        report, (right, seconds) = row(name, PARTS[name])[0], apart(_reference, name)
        for key, (value, known_to) in right.items():
            answer = report.answers[key]
            miss = abs(answer.value - value)
            failed |= report.verdict != "solved" or miss > answer.error + known_to
            print(
                f"    {key:12} {answer}   off by {miss:.1e} from {value:.10g} ± {known_to:.0e}, in {seconds:.1f} s"
            )
    for few in (10, 19) if "holes" in only or not only else ():
        times = [row(f"{count} holes", partial(holes, count))[1] for count in (few, 10 * few)]
        print(f"    ten times the holes take {times[1] / times[0]:.1f} times as long")
    return failed


if __name__ == "__main__":
    raise SystemExit(main())
