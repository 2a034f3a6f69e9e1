"""What the errors of unknown constants add to the bar of an answer."""

from dataclasses import replace

import numpy as np

from pinnwright.problem.queries import Query
from pinnwright.problem.setting import Setting
from pinnwright.results import questions
from pinnwright.verification.report import Answer, Neighbours


def widened(answer: Answer, query: Query, neighbours: Neighbours, known: questions.Known) -> Answer:
    if answer.error is None:
        return answer
    setting, each = query.setting, []
    for values, frame, field in zip(
        neighbours.values.tolist(), neighbours.frames, neighbours.fields, strict=True
    ):
        spec = replace(setting.spec, let=setting.spec.let | dict(zip(neighbours.names, values, strict=True)))
        own = questions.answer(
            Query(query.text, Setting.of(spec, setting.scope.read, frame)), field, None, known
        )
        each.append(np.nan if own.value is None else complex(own.value, own.imag or 0.0))
    slopes = (np.array(each[1:]) - each[0]) / (neighbours.values[1:] - neighbours.values[0]).diagonal()
    error = answer.error + float(
        np.linalg.norm(slopes @ neighbours.roots) + np.abs(slopes) @ neighbours.slack
    )
    return replace(answer, error=error if np.isfinite(error) else None)
