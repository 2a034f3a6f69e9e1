"""The `pinnwright` command: its arguments and exit status. The numerics are imported once they are needed."""

import argparse
import functools
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from pinnwright import __version__
from pinnwright.cli import commands
from pinnwright.errors import ProblemError, printable
from pinnwright.results.plot_kinds import KINDS

REFUSED = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
REPEATED: dict[str, Any] = {"action": "append", "default": []}


class _Once(argparse.Action):
    """An option that may be given once, since a second would silently replace the first."""

    def __call__(self, parser: argparse.ArgumentParser, found: Any, value: Any, option: Any = None) -> None:
        if getattr(found, self.dest) is not None:
            parser.error(f"{option} may be given only once.")
        setattr(found, self.dest, value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pinnwright",
        description="Solve a PDE without a mesh, and say how wrong the answer may be.",
        epilog="Start with: pinnwright example plate > plate.toml && pinnwright solve plate.toml. "
        "Exit status: 0 solved, 1 another verdict, 2 refused input.",
    )
    parser.add_argument("--version", action="version", version=f"pinnwright {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: commands.Command, summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    solve = command("solve", commands.solve, "solve a problem file")
    evaluate = command("eval", commands.evaluate, "print a saved solution's values at points, as CSV")
    check = command("check", commands.check, "show how a problem file was understood, without solving")
    example = command("example", commands.example, "list the shipped problems, or print one")
    reproduce = command("reproduce", commands.reproduce, "list the papers' experiments, or run them")

    for reader in (solve, check):
        reader.add_argument("file", metavar="FILE", help="the problem, in TOML")
        reader.add_argument("--set", **REPEATED, metavar="NAME=VALUE", help="override a [let] value")
    for writer in (solve, evaluate):
        writer.add_argument("--show", **REPEATED, metavar="NAME=EXPRESSION", help="also draw or write this")
    option, once = solve.add_argument, functools.partial(solve.add_argument, action=_Once)
    option("--tol", type=float, metavar="T", help="relative L2 error (default: aim at 1e-6, accept 1e-3)")
    option("--answer-tol", type=float, metavar="A", help="each answer's bar, as a share of its value")
    option("--max-seconds", type=float, metavar="S", help="time limit (default 60)")
    option("--method", metavar="M", help="adaptive, gauss-newton, gradient-descent or kernel-flow")
    option("--seed", type=int, metavar="N", help="of the random choices (default 0)")
    option("--device", metavar="D", help="auto, cpu or gpu")
    option("--checkpoint", metavar="FILE", help="keep the fit's state here, and resume from it")
    option("--json", action="store_true", help="print the report as one JSON object")
    once("--save", metavar="OUT.npz", help="save the solution, for `eval` and `pw.load`")
    once("--plot", metavar="OUT.png", help="draw it: .png, .pdf, .svg, or in time .gif")
    option("--plot-kind", choices=KINDS, default="solution", help="what --plot draws")
    option("--cut", metavar="AXIS", help="draw a solid cut open across the middle of this axis")
    once("--sweep", metavar="NAME=A,B,...", help="solve for each value of a [let] number")
    once("--export", metavar="OUT.csv|.vtk|.vtu|.vtk.series", help="write a grid, or a sweep's table")
    check.add_argument("--plot", action=_Once, metavar="OUT.png", help="draw which condition holds where")
    evaluate.add_argument("saved", metavar="SAVED.npz", help="from `solve --save`")
    evaluate.add_argument("points", metavar="POINTS.csv", help="columns named after the coordinates")
    example.add_argument("name", nargs="?", metavar="NAME")
    reproduce.add_argument("name", nargs="?", metavar="NAME|all")
    reproduce.add_argument("--out", default="figures", metavar="DIR", help="(default: figures)")
    reproduce.add_argument("--full", action="store_true", help="use the papers' sizes, which takes longer")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 in any locale. A terminal keeps its own encoding, which may have no ±.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it keeps what is finished
    try:
        status = options.run(options)
        sys.stdout.flush()
    except ProblemError as error:
        print(f"pinnwright: {printable(str(error))}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("pinnwright: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except OSError as error:  # every file but the standard output words its own refusal
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains too
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        print(f"pinnwright: Cannot write the output: {error.strerror or error}.", file=sys.stderr)
        return REFUSED
    finally:
        signal.signal(signal.SIGTERM, before)
    return status
