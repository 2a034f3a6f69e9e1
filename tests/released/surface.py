"""What a program may rely on. `python surface.py` prints it for the installed version, as JSON."""

import argparse
import inspect
import json

import pinnwright as pw
from pinnwright import cli, theory

METHODS = {
    "Problem": ["from_file"],
    "Solution": ["__call__", "ask", "plot", "animate", "export", "save"],
    "Report": ["to_dict"],
}


def parameters(function):
    """Each parameter as [name, kind, default]; the default is None where it must be given."""
    if inspect.isclass(function) and issubclass(function, BaseException):
        return []
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def callables():
    found = {name: getattr(pw, name) for name in pw.__all__}
    found |= {f"theory.{name}": getattr(theory, name) for name in theory.__all__}
    found |= {f"{cls}.{name}": getattr(found[cls], name) for cls in METHODS for name in METHODS[cls]}
    return {name: parameters(function) for name, function in found.items()}


def commands():
    """Each command's arguments and flags, a flag with a fixed set of values once for each."""
    (choice,) = (a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [
            f"{word} {value}".strip()
            for action in parser._actions
            for word in action.option_strings or [action.metavar]
            for value in action.choices or [""]
        ]
        for name, parser in choice.choices.items()
    }


def keys():
    problem = pw.Problem("u_t = u_xx", "box(x=[0, 1])", ["u = x", "u = x on t == 0"], time=[0, 1])
    timed = pw.solve(problem)
    problem = pw.Problem("-u_xx = 2", "box(x=[0, 1])", ["u = 0"], ask={"top": "maximum(u)"})
    steady = pw.solve(problem)
    report = steady.report.to_dict()
    return {
        "report": list(report),
        "answer": list(report["answers"]["top"]),
        "basis": list(report["basis"]),
        "method": list(report["method"]),
        "method in time": list(timed.report.method),
        "history": list(steady.history),
        "solution": [name for name in ("coordinates", "report", "history") if hasattr(steady, name)],
    }


if __name__ == "__main__":
    parts = {"callables": callables(), "commands": commands(), "keys": keys()}
    lines = {
        title: ",\n".join(f"    {json.dumps(name)}: {json.dumps(entry)}" for name, entry in part.items())
        for title, part in parts.items()
    }
    print("{\n" + ",\n".join(f'  "{title}": {{\n{text}\n  }}' for title, text in lines.items()) + "\n}")
