"""Loading audio, which is decoded and encoded a block at a time."""

from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
from typing_extensions import override

from fedta.data.files.samples import SamplePlan
from fedta.data.loader.base import Loader
from fedta.data.passages import Passages, concatenated, of_rows
from fedta.data.windows import Windows
from fedta.encoders.base import Chunk
from fedta.readers import Recording
from fedta.readers.recording import NO_TIMES, Sound


class AudioLoader(Loader):
    """Keeps what the encoder gave, which is far smaller than the sound and serves every time step."""

    @cached_property
    def _outputs(self) -> dict[int, Chunk]:
        return {}

    @override
    def read(self, index: int) -> Recording:
        recording = super().read(index)
        rate_hz, peak, _ = _sound(recording)
        return replace(recording, notes=(*recording.notes, *self.reading.encoder.remarks(rate_hz, peak)))

    @override
    def encoded(self, recording: Recording, span_ns: tuple[int, int] | None = None) -> Chunk:
        sound = _sound(recording)
        chunks = (Chunk(NO_TIMES, block) for block in sound.blocks(*span_ns or ()))
        return self.reading.encoder.encoded(chain(chunks, [Chunk(NO_TIMES, np.zeros(0), last=True)]), sound.rate_hz)

    @override
    def output(self, split: str, index: int) -> Chunk:
        output = self._outputs.get(index) or super().output(split, index)
        if index not in self._outputs and self.has_room_for(*output):
            self._outputs[index] = output
        return output

    @override
    def windows(self, plan: SamplePlan, split: str) -> Windows:
        windows = super().windows(plan, split)
        return replace(windows, sources=(replace(windows.sources[0], sound=lambda n: _sound(self.recording(n))),))

    @override
    def passages(self, index: int) -> Passages:
        sound, parts, count = _sound(self.recording(index)), [], 0
        for block in sound.blocks():
            times_ns = (count + np.arange(len(block))) * 10**9 // sound.rate_hz
            parts.append(of_rows(times_ns, block[:, None], keep_one_in=64))
            count += len(block)
        return concatenated(parts)


def _sound(recording: Recording) -> Sound:
    assert recording.sound is not None
    return recording.sound
