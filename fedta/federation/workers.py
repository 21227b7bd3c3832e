"""Clients side by side, each in a process of its own, since Python takes much of a small network's training step.

A client's result depends on nothing but what it is sent, so it is the same in any process. The processes are plain
subprocesses: a `multiprocessing` pool would run the user's script again in each, unless that guards against it.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from itertools import islice
from threading import local
from typing import IO, Any, NamedTuple

import torch

from fedta.data.batches import Samples
from fedta.federation.client import Client
from fedta.federation.requests import Request
from fedta.federation.sums import Contribution
from fedta.neurons.base import State
from fedta.support.system import keep_freed_memory
from fedta.support.threads import thread_count
from fedta.training.pool import TrainerPool
from fedta.training.trainer import Trainer

log = logging.getLogger(__name__)

THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# What a library prints must not get among the answers. Only Python's own start can still print before `READY`.
READY = b"fedta worker\n"
START = f"""
import os, pickle, sys
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
answers.write({READY!r})
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import work
work(answers)
"""
JOBS_A_WORKER = 4  # that are under way at once, which bounds the results that wait for their turn
KEPT_BYTES = 1 << 28  # of clients' samples that a worker keeps, so that they need not be sent in every round
Answer = tuple[Contribution, State]  # with the moments of the client's optimiser


class Job(NamedTuple):
    """A request, and the client that is to answer it."""

    client: Client
    request: Request

    def run(self) -> Contribution:
        """Answer it in this process."""
        return self.request.answer(self.client)


class Workers:
    """Processes that do jobs for clients who share one kind of trainer. They end with this one."""

    def __init__(self, count: int, trainers: TrainerPool[Trainer]) -> None:
        threads = dict.fromkeys(THREAD_SETTINGS, str(max(1, thread_count() // count)))
        self._processes = [
            subprocess.Popen(
                [sys.executable, "-P", "-c", START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | threads,
            )
            for _ in range(count)
        ]
        self._threads, self._own, self._unused = ThreadPoolExecutor(count), local(), list(self._processes)
        self._make, self._warm, self._failed = trainers.make, False, False
        for process in self._processes:
            with suppress(OSError):  # its first job will tell
                _send(process.stdin, sys.path)

    def results(self, jobs: Iterable[Job]) -> Iterator[Contribution]:
        """Yield the jobs' results in their order."""
        jobs, under_way = iter(jobs), deque[tuple[Job, Future[Answer]]]()
        if not self._warm:  # while the workers start, so that they find the kernels compiled
            yield from map(Job.run, islice(jobs, 1))
            self._warm = True
        while True:
            if len(under_way) <= len(self._processes):
                under_way += self._submit(list(islice(jobs, JOBS_A_WORKER * len(self._processes))))
            if not under_way:
                return
            yield self._result(*under_way.popleft())

    def close(self) -> None:
        """End the processes, and any job that is under way."""
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            with suppress(OSError), process:  # closes its pipes, and waits for it
                pass

    def _submit(self, jobs: Sequence[Job]) -> list[tuple[Job, Future[Answer]]]:
        """Start the longest jobs first, so that all workers finish at about the same time."""
        order = sorted(range(len(jobs)), key=lambda index: -jobs[index].client.samples.lengths.sum())
        futures = {index: self._threads.submit(self._ask, jobs[index]) for index in order}
        return [(job, futures[index]) for index, job in enumerate(jobs)]

    def _ask(self, job: Job) -> Answer:
        """Have this thread's own process do the job."""
        if first := not hasattr(self._own, "process"):
            self._own.process, self._own.kept = self._unused.pop(), {}
        process, kept, client = self._own.process, self._own.kept, copy(job.client)
        samples = None if client.index in kept else pickle.dumps(client.samples, pickle.HIGHEST_PROTOCOL)
        if samples and sum(kept.values()) + len(samples) <= KEPT_BYTES:
            kept[client.index] = len(samples)
        vars(client).update(trainers=None, on_epoch=None, samples=None)
        try:
            _send(process.stdin, (self._make, job._replace(client=client), samples, client.index in kept))
            while first and (line := process.stdout.readline()) and not line.endswith(READY):
                pass
            answer: Answer = pickle.load(process.stdout)
            return answer
        except BaseException:
            process.kill()  # it may be halfway through a message
            raise

    def _result(self, job: Job, future: Future[Answer]) -> Contribution:
        """Return a worker's answer. If it has died, do the job here, where an error shows as it would without it."""
        try:
            result, job.client.moments = future.result()
        except (OSError, EOFError, pickle.UnpicklingError):
            if not self._failed:
                log.warning("A worker process has ended, perhaps for lack of memory. Training goes on, more slowly.")
            self._failed = True
            return job.run()
        for _ in range(job.client.spec.local_epochs if job.request.kind == "train" else 0):
            job.client.on_epoch()
        return result


class _Pickler(pickle.Pickler):
    """Sends tensors as arrays. Torch's own way is so slow that it would take a tenth of a small client's round."""

    def reducer_override(self, value: Any) -> Any:
        plain = type(value) is torch.Tensor and value.layout == torch.strided and value.is_contiguous()
        return (torch.tensor, (value.numpy(),)) if plain and not value.requires_grad else NotImplemented


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe
    _Pickler(pipe, pickle.HIGHEST_PROTOCOL).dump(message)
    pipe.flush()


def work(answers: IO[bytes]) -> None:
    """Do the jobs that arrive on standard input, until an `EOFError` says that the main process has gone."""
    trainers, kept = None, dict[int, Samples]()
    keep_freed_memory()
    while True:
        make, job, samples, keep = pickle.load(sys.stdin.buffer)
        job.client.samples = pickle.loads(samples) if samples else kept[job.client.index]
        if keep:
            kept[job.client.index] = job.client.samples
        job.client.trainers = trainers = trainers or TrainerPool(make)
        job.client.on_epoch = lambda: None
        _send(answers, (job.run(), job.client.moments))
