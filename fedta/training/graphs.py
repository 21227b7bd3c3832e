"""A whole training step as one CUDA graph. Launching its many small kernels would take longer than they do."""

import gc
import logging
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fedta.support.seeds import forked

log = logging.getLogger(__name__)

# Further shapes run without a graph. None is evicted, as that frees a cuBLAS workspace which the others still use.
MAX_GRAPHS = 64

Tensors = Sequence[Tensor]
Work = Callable[[], Tensors]
Capture = Callable[[Work], Work]


def cuda_capture() -> Capture:
    """Return a function that records work, and returns its replay.

    Its graphs share their memory, so only one may run at a time, and its results must be copied out at once.
    """
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def capture(work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # which also leads back from a failed recording
            with _no_waiting():
                work()  # libraries set up their workspace for each stream, which they cannot do while it is recorded
            with _no_garbage_collection(), _generator_kept_usable(), torch.cuda.graph(graph, pool, stream):
                results = work()
        torch.cuda.current_stream().wait_stream(stream)

        def replay() -> Tensors:
            graph.replay()
            return results

        return replay

    return capture


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Make waiting for the GPU an error. A step that waits then fails here, and spoils no recording."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch says that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _generator_kept_usable() -> Iterator[None]:
    """Give the GPU's generator a fresh copy of its state if the block fails.

    After a spoilt recording, torch 2.11 leaves that state marked as recording, and refuses every later draw.
    """
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    try:
        yield
    except BaseException:
        generator.graphsafe_set_state(spare)
        raise


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Hold back the collector, since freeing an earlier run's graphs would spoil a recording."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass
class _Graph:
    inputs: Tensors
    replay: Work


class Graphs:
    """Runs `step`, which changes `state` in place, as one graph for each shape of its inputs.

    Each graph is checked against the plain step before its use. Memory does not grow with the number of shapes:
    the graphs are limited in number, and read their inputs from the same buffers.
    """

    def __init__(self, step: Callable[..., Tensors], state: Tensors, capture: Capture) -> None:
        self._step, self._state, self._capture = step, state, capture
        self._graphs: dict[Hashable, _Graph] = {}
        self._buffers: dict[int, Tensor] = {}  # by the input's position
        self._failed = False

    def __call__(self, settings: Hashable, inputs: Tensors, *arguments: Hashable) -> Tensors:
        """Take the step on `inputs` and `arguments`. `settings` holds any other values that the step reads."""
        key = settings, arguments, *(tensor.shape for tensor in inputs)
        if key not in self._graphs and not self._failed and len(self._graphs) < MAX_GRAPHS:
            self._record(key, self._buffered(inputs), arguments)
        if (graph := self._graphs.get(key)) is None:
            return self._step(*inputs, *arguments)
        _copy(inputs, graph.inputs)
        results = graph.replay()
        copies = [torch.empty_like(result) for result in results]
        _copy(results, copies)
        return copies

    def _buffered(self, inputs: Tensors) -> Tensors:
        """Copy the inputs into the buffers. A buffer at least doubles when it grows, as older graphs keep theirs."""
        views = []
        for position, tensor in enumerate(inputs):
            size = len(self._buffers.get(position, ()))
            if size < tensor.numel():
                self._buffers[position] = tensor.new_empty(max(tensor.numel(), 2 * size))
            views.append(self._buffers[position][: tensor.numel()].view(tensor.shape))
        _copy(inputs, views)
        return views

    def _record(self, key: Hashable, inputs: Tensors, arguments: Sequence[Hashable]) -> None:
        def work() -> Tensors:
            return self._step(*inputs, *arguments)

        expected = self._try_out(work)
        try:
            replay = self._undone(lambda: self._capture(work))
            # Adam magnifies the rounding of a gradient near zero, so a few values may differ.
            close = [
                (found - wanted).abs().mean() <= 1e-4 * wanted.abs().mean() + 1e-6
                for found, wanted in zip(self._try_out(replay), expected, strict=True)
            ]
            if not torch.stack(close).all():
                raise ValueError("it differs from the plain step")
            self._graphs[key] = _Graph(inputs, replay)
        except Exception as error:  # from the driver, the allocator or any kernel
            reason = " ".join(str(error).split())[:200]
            log.warning(
                "The CUDA graph failed its check (%s). Going on without; FEDTA_CUDA_GRAPHS=0 skips them.", reason
            )
            self._failed = True
            self._graphs.clear()
            self._buffers.clear()

    def _try_out(self, work: Work) -> Tensors:
        outcome: Tensors = self._undone(lambda: [tensor.detach().clone() for tensor in (*work(), *self._state)])
        return outcome

    def _undone(self, action: Callable[[], Any]) -> Any:
        """Return the action's result, and put the state and the random stream back as they were."""
        before = [tensor.detach().clone() for tensor in self._state]
        try:
            with forked(self._state[0].device):
                return action()
        finally:
            _copy(before, self._state)


@torch.no_grad()
def _copy(sources: Tensors, targets: Tensors) -> None:
    """Copy the tensors, in one launch for each type."""
    for kind in dict.fromkeys(source.dtype for source in sources):
        chosen = [number for number, source in enumerate(sources) if source.dtype == kind]
        torch._foreach_copy_([targets[number] for number in chosen], [sources[number] for number in chosen])
