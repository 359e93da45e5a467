"""One model on one fold, as any worker fits and scores it. The scores depend on the task alone."""

from dataclasses import dataclass

from hawkesdl.cores import limited_cores
from hawkesdl.events.chunks.source import Source
from hawkesdl.models.joint import JointModel
from hawkesdl.models.settings import LearnerChoice
from hawkesdl.scores.fold_scores import FoldScorer, FoldScores
from hawkesdl.scores.trial import ScoringSet, Trial
from hawkesdl.scores.walk_forward import Fold
from hawkesdl.seeds import derive
from hawkesdl.workflows.comparing.entrants import Entrant, Fitter
from hawkesdl.workflows.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class FoldTask:
    """cores: the most that it may use, where other tasks run beside it."""

    entrant: Entrant
    fold: Fold
    cores: int | None = None

    @property
    def learner(self) -> LearnerChoice | None:
        specification = self.entrant.specification
        return None if specification is None else specification.model.learner


@dataclass(frozen=True, eq=False)
class FoldResult:
    """scores: of each chunk of the fold. tuned: what fits the later folds, if the entrant is tuned on this one."""

    scores: list[FoldScores]
    tuned: Fitter | None


@dataclass(frozen=True, eq=False)
class FoldRunner:
    """It holds nothing of the user's own models, so that one which cannot be sent to a worker holds up no other."""

    sources: dict[str, Source[Dataset]]
    scorer: FoldScorer
    seed: int

    def run(self, task: FoldTask) -> FoldResult:
        entrant, (first, stop) = task.entrant, task.fold
        source, scores, position = self.sources[entrant.source], [], first
        with limited_cores(task.cores):
            fitted = entrant.fit(source.before(first))
            model, level = (fitted.model, fitted.level) if isinstance(fitted, JointModel) else (fitted, None)
            for held_out in source.between(first, stop).held_out():
                trial = Trial(model, ScoringSet(held_out), derive(self.seed, "evaluation", position), level=level)
                scores.append(self.scorer.score(trial, position))
                position += len(held_out)
        return FoldResult(scores, entrant.tune(model) if entrant.tune else None)
