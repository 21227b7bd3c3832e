"""Real fedta and Flower processes on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PATIENCE_SECONDS = 240


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("w") as file:
            super().__init__(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT, **options)

    @property
    def text(self):
        return self.log.read_text()

    def says(self, words, times=1):
        until = time.monotonic() + PATIENCE_SECONDS
        while True:
            ended = self.poll() is not None
            if self.text.count(words) >= times:
                return
            assert not ended and time.monotonic() < until, f"never said {words!r}:\n{self.text}"
            time.sleep(0.05)

    def ends(self, status, words=""):
        with suppress(subprocess.TimeoutExpired):
            self.wait(PATIENCE_SECONDS)
        assert self.returncode == status and words in self.text and "Traceback" not in self.text, self.text

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [own := psutil.Process(self.pid), *own.children(recursive=True)]
        return []


class Site:
    """A folder in which processes are started. Those still running are killed when it closes."""

    def __init__(self, folder):
        self.folder, self.address, self.started = Path(folder), free_address(), []
        # With a cache of its own a device finds no Lava, which would take most of the time.
        self.environment = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1", "NO_PROXY": "127.0.0.1"}
        self.environment |= {"FEDTA_CACHE": str(self.folder / "cache"), "XDG_DATA_HOME": str(self.folder / "data")}

    def start(self, *command, **environment):
        log = self.folder / f"{len(self.started)}.log"
        self.started.append(Process(command, log, cwd=self.folder, env=self.environment | environment))
        return self.started[-1]

    def fedta(self, *arguments, faults=None, **environment):
        program = [Path(__file__).with_name("unreliable_device.py"), faults] if faults else ["-m", "fedta"]
        return self.start(sys.executable, *program, *arguments, **environment)

    def serve(self, config, *options):
        return self.fedta("serve", config, "--out", "server", "--listen", self.address, *options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        running = [process for process in self.started if process.poll() is None]
        for member in [member for process in running for member in process.family()]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        for process in running:
            process.wait()


def all_gone(processes, seconds=10):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    until = time.monotonic() + seconds
    while any(map(running, processes)) and time.monotonic() < until:
        time.sleep(0.1)
    return not any(map(running, processes))
