"""One solver on one problem, in a process of its own. run.py starts it with the job as JSON."""

import importlib
import json
import os
import sys
from pathlib import Path


def main() -> None:
    job = json.loads(sys.argv[1])
    if hasattr(os, "sched_setaffinity"):  # before any library counts the cores
        os.sched_setaffinity(0, job["cores"])
    from measure import Trace

    solver = importlib.import_module(f"solvers.{job['module']}")
    trace = Trace(Path(job["test_points"]))
    solver.run(job["problem"], trace, **job["options"])
    Path(job["result"]).write_text(json.dumps(trace.entries))


if __name__ == "__main__":
    main()
