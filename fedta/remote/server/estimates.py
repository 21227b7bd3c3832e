"""The sums that come before there is a model: a private run's estimates, or a masked run's encoder."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray

from fedta.config import Config
from fedta.encoders.agreement import agreed
from fedta.encoders.signals import SignalEncoder
from fedta.federation.questions import Answer
from fedta.privacy.questions import Question
from fedta.remote.protocol.digests import digest_of
from fedta.remote.protocol.messages import Payload, Task
from fedta.remote.server.exchange import Exchange
from fedta.remote.server.journal import Sum
from fedta.remote.server.questions import Questions, answer_in
from fedta.remote.server.roster import Peer
from fedta.remote.server.sums import Sums, Wanted
from fedta.stages.estimate import with_input_estimates, with_reading_estimates
from fedta_hardware.errors import RunError


def with_estimates(config: Config, sums: Sums, quorum: int) -> Config:
    """Return the config with all that a private run estimates from its devices, which are its [[clients]]."""
    questions = Questions(sums.roster)

    def ask(known: Config, question: Question) -> Answer:
        wanted = questions.wanted(question, sums.roster.context(known, known.data.dt))
        return answer_in(_opened(wanted, config, sums, quorum), question)

    config = with_reading_estimates(config, partial(ask, config))
    assert sums.roster.layout is not None
    sums.roster.layout = sums.roster.layout.for_encoder(config)
    return with_input_estimates(config, partial(ask, config))


def with_summed_encoder(config: Config, columns: Sequence[str], sums: Sums, quorum: int) -> Config:
    """Return the config with the encoder that suits its devices, which tell of their signals only in masked sums."""
    assert isinstance(config.encoder, SignalEncoder)
    context, totals = sums.roster.context(config, config.data.dt), dict[str, NDArray[np.int64]]()

    def ask(peer: Peer) -> Payload:
        tensors = {number: torch.from_numpy(total) for number, total in totals.items()}
        return Payload(Task(kind="summarise", setting=context(peer), rounds=0), tensors)

    def add(zeros: NDArray[np.int64]) -> NDArray[np.int64]:
        total = _opened(Wanted(digest_of("summarise", totals), len(zeros), ask, _never), config, sums, quorum).total
        assert total is not None
        totals[str(len(totals))] = total
        return total

    return config.with_encoder(agreed(config.encoder.with_columns(tuple(columns)), [], add))


def _never(*_: object) -> NoReturn:
    raise AssertionError("unmasked devices send their summaries on joining")


def _opened(wanted: Wanted, config: Config, sums: Sums, quorum: int) -> Sum:
    peers = [sums.roster.peers[client.name] for client in config.clients if not client.test_only]
    quorum = max(quorum, sums.fewest)

    def collect(exchange: Exchange[Any]) -> bool:
        exchange.run(peers, quorum, sums.deadline_seconds)
        if len(exchange.answers) < quorum:
            causes = "".join(f"; {name} {fault}" for name, fault in exchange.faults.items())
            raise RunError(
                f"the estimates are below their quorum, with {len(exchange.answers)} of {quorum} clients{causes}. "
                "The answers so far are saved. Go on with --resume."
            )
        exchange.log_faults("An estimate leaves")
        return True

    opened = sums.open(wanted, collect, quorum)
    assert opened is not None
    return opened
