"""What a device keeps on disk from round to round."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fedta.federation.client import Update
from fedta.federation.history import RoundRecord
from fedta.neurons.base import State
from fedta.runs.model_file import opened_tensors, prefixed, save_tensors, within


@dataclass(frozen=True, eq=False)
class LastRound:
    """A server that lost this round asks for it again. It gets the same answer, which costs no time and no privacy."""

    index: int = -1
    question: str = ""  # a digest of the task
    answer: Update | None = None
    before: State = field(default_factory=dict)  # the optimiser's moments
    after: State = field(default_factory=dict)
    history: list[RoundRecord] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            return cls()
        with opened_tensors(path) as (header, tensors):
            answer = Update(within("answer", tensors), header["samples"], header["metrics"])
            moments = within("before", tensors), within("after", tensors)
            return cls(
                header["index"],
                header["question"],
                answer,
                *moments,
                [RoundRecord(**record) for record in header["history"]],
            )

    def write(self, path: Path) -> None:
        assert self.answer is not None
        header = {
            "index": self.index,
            "question": self.question,
            "history": [record.as_json() for record in self.history],
        }
        tensors = (
            prefixed("answer", self.answer.state) | prefixed("before", self.before) | prefixed("after", self.after)
        )
        save_tensors(path, header | {"samples": self.answer.samples, "metrics": self.answer.metrics}, tensors)

    def moments_for(self, index: int) -> State:
        return self.after if index > self.index else self.before
