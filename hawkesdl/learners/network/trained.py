"""What a training gives: for the members of one stack, and for a whole head."""

from dataclasses import dataclass
from typing import Any

from hawkesdl.learners.network.model import HeadFunction
from hawkesdl.learners.network.stack import Stack
from hawkesdl.learners.training.course import TrainingCourse


@dataclass(frozen=True)
class TrainedStack:
    """scores: each member's loss in nats, as an optimiser that needs no validation judges it. Otherwise zeros.

    determined: the most weights of a member that the data, and not the prior, determine.
    """

    stack: Stack
    course: TrainingCourse
    scores: list[float]
    determined: float = 0


@dataclass(frozen=True)
class TrainedHead:
    """course: that of the members with the largest share. report: JSON facts about the training."""

    function: HeadFunction
    course: TrainingCourse
    report: dict[str, Any]

    @classmethod
    def of(cls, function: HeadFunction, events: int, course: TrainingCourse, facts: dict[str, Any]) -> "TrainedHead":
        """`facts` must include `members` and `parameters`."""
        ending = {"steps": course.steps, "stopped": course.stopped}
        return cls(function, course, {"head": function.head.name, "events": events} | facts | ending)
