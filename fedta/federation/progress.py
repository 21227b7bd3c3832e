"""A progress bar over all rounds, and a line after each."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import Progress, TimeElapsedColumn

from fedta.federation.history import RoundRecord
from fedta.support.terminal import stderr

log = logging.getLogger(__name__)


class RoundProgress:
    """Shows the progress of training."""

    def __init__(self, bar: Progress, rounds: int, finished: int) -> None:
        self.bar, self.rounds, self.finished = bar, rounds, finished
        self.task = bar.add_task("Training", total=rounds, completed=finished)

    def start(self, epochs: int) -> Callable[[], None]:
        """Begin a round of this many epochs, and return the function to call after each."""
        self.bar.update(self.task, description=f"Round {self.finished + 1}/{self.rounds}")
        return lambda: self.bar.advance(self.task, 1 / epochs)

    def finish(self, record: RoundRecord) -> None:
        """Log a finished round, with the clients' mean loss and the validation accuracies."""
        self.finished += 1
        loss = (record.group or {}).get("loss")
        outcome = "trained with noise" if loss is None else f"loss {loss:.3f}"
        if record.validation:
            outcome += "; validation " + ", ".join(f"r{name} {share:.1%}" for name, share in record.validation.items())
        if record.group and "macro_f1" in record.group:
            outcome += f", macro F1 {record.group['macro_f1']:.2f}"
        log.info("Round %d/%d: %s (%.1f s)", self.finished, self.rounds, outcome, record.seconds)


@contextmanager
def round_progress(rounds: int, finished: int) -> Iterator[RoundProgress]:
    """Show a bar during the block, if the output is a terminal."""
    shown = stderr.is_terminal and log.isEnabledFor(logging.INFO)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True, disable=not shown) as bar:
        yield RoundProgress(bar, rounds, finished)
