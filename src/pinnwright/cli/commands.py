"""What each command does. Each returns the exit status."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import shutil
import sys
import time
import tomllib
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import pinnwright as pw
from pinnwright import clock, limits
from pinnwright.errors import AccuracyWarning, ProblemError, printable, quote, suggest
from pinnwright.files.output import check_writable, replacing, suffix_of

Command = Callable[[Namespace], int]

EXAMPLES = Path(__file__).parent.parent / "examples"
SETTINGS = ("tol", "answer_tol", "max_seconds", "seed", "device")
NOT_SOLVED = 1
QUIET_SECONDS = 0.5  # a solve shorter than this shows no progress


def _problem(options: Namespace) -> pw.Problem:
    overrides = {}
    for setting in options.set:
        name, _, value = setting.partition("=")
        if not value.strip():
            raise ProblemError(f"--set takes a name and a value, as in --set k=40, not {quote(setting)}.")
        overrides[name.strip()] = value
    return pw.Problem.from_file(options.file, let=overrides)


def _shown(options: Namespace) -> dict[str, str]:
    """Each expression by its name. One that is a name itself needs no other."""
    found = {}
    for given in options.show:
        match = re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", given, re.DOTALL)
        name, text = match.groups() if match else (given, given)
        if name in found:
            raise ProblemError(f"--show gives the name {quote(name)} twice.")
        found[name] = text
    return found


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str], None] | None]:
    """One line on a terminal, rewritten in place and wiped at the end. The report replaces the warning."""
    start = time.perf_counter()

    def show(line: str) -> None:
        if time.perf_counter() - start > QUIET_SECONDS:
            line = printable(line)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
            yield show if sys.stderr.isatty() else None
    finally:
        if sys.stderr.isatty():
            show("")


def _list(summaries: dict[str, str]) -> None:
    width = max(map(len, summaries))
    for name, summary in summaries.items():
        print(f"{name:{width}}  {summary}")


def _check_outputs(options: Namespace, problem: pw.Problem) -> None:
    from pinnwright.files.export import check_export
    from pinnwright.files.storage import check_replaceable
    from pinnwright.results.quantities import check_columns

    paths = [path for path in (options.save, options.plot, options.export, options.checkpoint) if path]
    inputs = [options.file, *(Path(options.file).parent / read.file for read in problem.files.sheets)]
    taken = set(map(os.path.realpath, inputs))
    for path in paths:
        if os.path.realpath(path) in taken:
            raise ProblemError(f"Cannot write {quote(path)}: it is an input, or another output.")
        taken.add(os.path.realpath(path))
        check_writable(path)
    setting, kind = problem.setting, options.plot_kind
    if options.show and (options.sweep or not (options.plot or options.export)):
        raise ProblemError("--show goes with --plot or --export of one solve. Ask for a number under [ask].")
    if kind == "readings" and not problem.readings:
        raise ProblemError("The plot `readings` needs a problem with [[measured]].")
    if kind == "functions" and problem.stated.find.keys() <= problem.constants.keys():
        raise ProblemError("The plot `functions` needs an unknown function under [find].")
    if options.cut and not (options.plot and setting.space_dim == 3 and options.cut in setting.names[:3]):
        raise ProblemError(f"--cut goes with --plot of a solid, and names an axis, not {quote(options.cut)}.")
    check_columns(setting, _shown(options))
    if options.save:
        check_replaceable(options.save)
    if options.export:
        check_export(setting, options.export)
    if options.plot:
        from pinnwright.results.pictures import check_picture

        check_picture(setting, options.plot, kind)


def _deliver(found: pw.Report | pw.Sweep, options: Namespace, **writers: Callable[[str], object]) -> None:
    """Print a result, and write each output whose path was given. One that fails does not cost the others."""
    failures = []
    try:
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False) if options.json else found, flush=True)
    finally:  # a reader that left early must not cost the files
        for name, write in writers.items():
            try:
                if path := getattr(options, name):
                    with _progress() as progress, clock.counting(progress, f"writing {path}"):
                        write(path)
            except ProblemError as error:
                failures.append(str(error))
        if failures:
            raise ProblemError(" ".join(failures))


def solve(options: Namespace) -> int:
    """Solve a problem file, print the report and write what was asked for."""
    problem = _problem(options)
    _check_outputs(options, problem)
    if options.sweep is not None:
        return _sweep(options, problem)
    chosen = {key: getattr(options, key) for key in (*SETTINGS, "checkpoint")}
    with _progress() as progress:
        solution = pw.solve(problem, options.method, progress=progress, **chosen)
    report, shown = solution.report, _shown(options)

    def plot(path: str) -> None:
        from pinnwright.results.pictures import save_picture

        save_picture(solution, path, options.plot_kind, shown, options.cut)

    export = functools.partial(solution.export, show=shown)
    _deliver(report, options, save=solution.save, export=export, plot=plot)
    return 0 if report.verdict == "solved" else NOT_SOLVED


def _sweep(options: Namespace, problem: pw.Problem) -> int:
    name, _, listed = options.sweep.partition("=")
    try:
        values = [float(value) for value in listed.split(",")]
    except ValueError:
        raise ProblemError(f"--sweep takes numbers, as in h=5,10,20, not {quote(options.sweep)}.") from None
    if options.save or options.checkpoint or (options.plot and not problem.questions):
        raise ProblemError("--sweep gives the answers under [ask], with neither --save nor --checkpoint.")
    if options.export:
        suffix_of(options.export, [".csv"])
    if options.plot:
        suffix_of(options.plot, [".png", ".pdf", ".svg"])
    chosen = {key: getattr(options, key) for key in SETTINGS}
    with _progress() as progress:
        found = pw.sweep(problem, name.strip(), values, options.method, progress=progress, **chosen)

    def export(path: str) -> None:
        with replacing(path) as scratch:
            scratch.write_text(found.to_csv(), encoding="utf-8")

    def plot(path: str) -> None:
        from matplotlib.figure import Figure

        from pinnwright.results.pictures import save_figure

        if found.answers:
            found.plot(ax=(figure := Figure()))
            save_figure(figure, path)

    _deliver(found, options, export=export, plot=plot)
    solved = [report for report in found.reports if report.verdict == "solved"]
    return 0 if len(solved) == len(values) else NOT_SOLVED  # after Ctrl-C some values have no report


def evaluate(options: Namespace) -> int:
    """Evaluate a saved solution."""
    from pinnwright.files.export import write_csv
    from pinnwright.files.shown import unknowns_of
    from pinnwright.results.quantities import check_columns, shown_of, values_at
    from pinnwright.tables import Request, read_sheet

    solution, texts = pw.load(options.saved), _shown(options)
    setting = solution.setting
    check_columns(setting, texts)
    shown = unknowns_of(setting, solution.field)
    shown += [shown_of(solution, text, name) for name, text in texts.items()]
    request = Request.at(options.points, setting.names, setting.spec.unknowns)
    sheet = read_sheet(options.points, request, limits.POINTS_FILE_BYTES, limits.POINTS_ROWS)
    points = sheet.values
    values, outside = values_at(setting, shown, points)
    write_csv(sys.stdout, setting, shown, points, values)
    for note in sheet.notes:
        print(f"pinnwright: {note}", file=sys.stderr)
    if outside:
        print(f"pinnwright: {outside} of {len(points)} points are outside the domain: nan.", file=sys.stderr)
    if solution.report.verdict != "solved":
        print(f"pinnwright: this solution's verdict is {quote(solution.report.verdict)}.", file=sys.stderr)
    return 0


def check(options: Namespace) -> int:
    from pinnwright.cli.description import describe

    problem = _problem(options)
    if options.plot:
        from pinnwright.results.boundary_map import conditions_figure
        from pinnwright.results.pictures import save_figure

        save_figure(conditions_figure(problem), options.plot)
    print("\n".join(map(printable, describe(problem))))
    return 0


def example(options: Namespace) -> int:
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("*.toml"))}
    if options.name is None:
        _list({name: tomllib.loads(text)["title"] for name, text in texts.items()})
    elif options.name in texts:
        print(texts[options.name], end="")
    else:
        hint = suggest(options.name, texts) or " `pinnwright example` lists them."
        raise ProblemError(f"The example {quote(options.name)} is an unknown name.{hint}")
    return 0


def reproduce(options: Namespace) -> int:
    """Run the papers' experiments that were asked for."""
    from pinnwright.theory import experiments

    known = experiments.EXPERIMENTS
    if options.name is None:
        _list({name: experiment.summary for name, experiment in known.items()})
        return 0
    if options.name in (*known, "all"):
        with contextlib.suppress(OSError):  # the check that follows words the refusal
            Path(options.out).mkdir(parents=True, exist_ok=True)
        check_writable(Path(options.out, f"{options.name}.json"))
    for name in known if options.name == "all" else [options.name]:
        print(experiments.reproduce(name, options.out, options.full), flush=True)
    return 0
