"""Write the saved solutions that every later version must still read, and their values.

Once a version is released these files are the record of its format: add to them, and never remake them.
"""

import json
from pathlib import Path

import pinnwright as pw

HERE = Path(__file__).parent
PROBLEMS = {
    "corner": pw.Problem(
        "-laplace(u) = 1",
        "polygon([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]])",
        ["u = 0"],
        ask={"total": "integral(u)"},
    ),
    "materials": pw.Problem(
        "div(where(inside(ball([0.5, 0.5], 0.2)), 5, 1)*grad(u)) = 0",
        "ball([0.5, 0.5], 1)",
        ["u = x"],
        ask={"slope": "u_x(0.5, 0.5)"},
    ),
    "quench": pw.Problem(
        "u_t = u_xx", "box(x=[0, 1])", ["u = 1 on t == 0", "u = 0"], time=[0, 1], ask={"core": "u(0.5, 0.1)"}
    ),
}
POINTS = [[0.5, 0.5], [0.1, 0.01], [0.9, 0.95]]

record = {}
for name, problem in PROBLEMS.items():
    solution = pw.solve(problem, tol=1e-4)
    assert solution.report.verdict == "solved"
    solution.save(HERE / f"{name}.npz")
    record[name] = {"points": POINTS, "values": solution(POINTS).tolist()}
(HERE / "format1.json").write_text(json.dumps(record) + "\n")
