"""What a training method keeps in a checkpoint, and how it carries on from one."""

from __future__ import annotations

from collections.abc import Sequence

from pinnwright.contract import Run, State
from pinnwright.networks.training.network_training import TrainingTask
from pinnwright.networks.training.objective import Weights


class KeptWeights:
    """Training starts at `start`, after `done` steps. `earlier` has the held-out samples' choice so far."""

    def __init__(self, run: Run, task: TrainingTask):
        self.checkpoint, self.task = run.checkpoint, task
        saved = {} if run.checkpoint is None else run.checkpoint.state
        self.start: Weights = saved.get("weights", task.training.start)
        self.done: int = saved.get("steps", 0)
        self.earlier: Sequence[Weights] = saved.get("chosen", ())
        if run.checkpoint is not None and saved:
            run.checkpoint.notes.append(f"Resumed from the checkpoint, after {self.done:,} steps.")

    def keep(self, steps: int, weights: Weights, candidates: Sequence[Weights]) -> None:
        """Offer the weights after so many further steps."""

        def state() -> State:
            held_out = self.task.held_out
            chosen = [self.task.best_on_held_out([*self.earlier, *candidates, weights])] if held_out else []
            return {"weights": weights, "steps": self.done + steps, "chosen": chosen}

        if self.checkpoint is not None:
            self.checkpoint.offer(state)
