"""A whole training step as one CUDA graph. Launching its few hundred small kernels would take longer than they do."""

import gc
import logging
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Tensors = Sequence[Tensor]
Work = Callable[[], Tensors]
Capture = Callable[[Work], Work]


def cuda_capture() -> Capture:
    """Graphs share their memory: only one runs at a time, and its results are copied out at once."""
    warnings.filterwarnings("ignore", ".*capturable=True.*")  # of the plain step that a graph is checked against
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def capture(work: Work) -> Work:
        gc.collect()  # freeing an earlier run's graphs would spoil the recording
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # which also leads back from a failed recording
            work()  # libraries set up their workspace for each stream, which they cannot do while it is recorded
            with torch.cuda.graph(graph, pool, stream):
                results = work()
        torch.cuda.current_stream().wait_stream(stream)

        def replay() -> Tensors:
            graph.replay()
            return results

        return replay

    return capture


class Graphs:
    """Replays `step`, which changes `state` in place. Each graph is checked against the plain step before its use."""

    def __init__(self, step: Callable[..., Tensors], state: Tensors, capture: Capture) -> None:
        self._step, self._state, self._capture = step, state, capture
        self._recorded: dict[Hashable, tuple[Tensors, Work]] = {}
        self._failed = False

    def __call__(self, settings: Hashable, inputs: Tensors) -> Tensors:
        """`settings` stands for all that the step reads and that is no tensor."""
        key = settings, *(tensor.shape for tensor in inputs)
        if key not in self._recorded and not self._failed:
            self._record(key, [tensor.clone() for tensor in inputs])
        if self._failed:
            return self._step(*inputs)
        held, replay = self._recorded[key]
        _copy(inputs, held)
        return [result.clone() for result in replay()]

    def _record(self, key: Hashable, held: Tensors) -> None:
        def work() -> Tensors:
            return self._step(*held)

        expected = self._try_out(work)
        try:
            replay = self._undone(lambda: self._capture(work))
            for found, wanted in zip(self._try_out(replay), expected, strict=True):
                # Adam magnifies the rounding of a gradient near zero, so a few values may differ.
                if not (found - wanted).abs().mean() <= 1e-4 * wanted.abs().mean() + 1e-6:
                    raise ValueError("it differs from the plain step")
            self._recorded[key] = held, replay
        except Exception as error:  # from the driver, the allocator or any kernel
            reason = " ".join(str(error).split())[:200]
            log.warning(
                "The CUDA graph failed its check (%s). Going on without; FEDTA_CUDA_GRAPHS=0 skips them.", reason
            )
            self._failed = True

    def _try_out(self, work: Work) -> Tensors:
        outcome: Tensors = self._undone(lambda: [tensor.detach().clone() for tensor in (*work(), *self._state)])
        return outcome

    def _undone(self, action: Callable[[], Any]) -> Any:
        """Afterwards the state and the random stream are as before."""
        before, device = [tensor.detach().clone() for tensor in self._state], self._state[0].device
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                return action()
        finally:
            _copy(before, self._state)


@torch.no_grad()
def _copy(sources: Tensors, targets: Tensors) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
