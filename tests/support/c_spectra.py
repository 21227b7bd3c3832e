"""Runs the C of the encoders of spectra and pulses by itself, and their Python, on the same recordings."""

import subprocess
from typing import NamedTuple

import numpy as np
from jinja2 import Template

from fedta.encoders.base import Chunk, Encoder
from fedta.readers.recording import NO_TIMES
from fedta.targets.c.encoder import Device, encoder_part
from fedta_hardware import Encoding
from tests.support.c_networks import SANITIZERS, STRICT

# Each recording comes as its case, whether it is whole, its length and its rows. A 1 precedes each step, and a 0 ends.
PROGRAM = Template("""
#include <stdio.h>
{% for part in parts %}{% set name = "case" ~ loop.index0 %}
{% for header in part.headers %}#include "{{ header.name }}"
{% endfor %}
typedef struct { {% for field in part.members %}{{ field.declaration }} {% endfor %}} {{ name }}_state;
{% for table in part.tables %}{{ table.definition }}
{% endfor %}
{{ part.code }}
static void {{ name }}(int whole, int32_t rows)
{
    static {{ name }}_state state;
    int32_t row[{{ cases[loop.index0].encoder.columns | length or 1 }}];
    int8_t step[{{ cases[loop.index0].encoder.shape[0] }}];
    memset(&state, 0, sizeof state);
    {{ name }}_encoder_init(&state);
    for (; rows >= 0; rows--) {
        if (rows && fread(row, sizeof row, 1, stdin)) {{ name }}_encoder_push(&state, row);
        else {{ name }}_encoder_finish(&state, whole);
        while ({{ name }}_encoder_take(&state, step)) { putchar(1); fwrite(step, sizeof step, 1, stdout); }
    }
    putchar(0);
}
{% endfor %}
int main(void)
{
    void (*cases[])(int, int32_t) = { {% for part in parts %}case{{ loop.index0 }}, {% endfor %} };
    int32_t head[3];
    while (fread(head, sizeof head, 1, stdin)) cases[head[0]](head[1], head[2]);
    return 0;
}
""")


class Case(NamedTuple):
    encoder: Encoder
    rate_hz: float
    step_ns: int

    def part(self, name="case"):
        encoding = Encoding(self.encoder.shape, self.step_ns, self.step_ns, 8)
        return encoder_part(self.encoder, Device(name, encoding, self.rate_hz))

    def in_python(self, values, whole):
        """The steps of rows [row, column], to the end of the last row or else of the last whole step."""
        if self.encoder.takes == "audio":
            chunk, end_ns = Chunk(NO_TIMES, values[:, 0], last=True), len(values) * 10**9 // self.rate_hz
        else:
            times_ns = np.rint(np.arange(len(values)) / self.rate_hz * 1e9).astype(np.int64)
            chunk, end_ns = Chunk(times_ns, values, last=True), times_ns[-1] + round(times_ns[-1] / (len(values) - 1))
        edges_ns = np.r_[0 : end_ns : self.step_ns, end_ns] if whole else np.r_[0 : end_ns + 1 : self.step_ns]
        return self.encoder.steps(self.encoder.encoded([chunk], self.rate_hz), edges_ns, 0)


class Program:
    """All the cases in one translation unit."""

    def __init__(self, cases, folder, flags=SANITIZERS):
        self._cases, self._path = cases, folder / "spectra"
        self._parts = [case.part(f"case{n}") for n, case in enumerate(cases)]
        parts = [one.part for one in self._parts]
        self._path.with_suffix(".c").write_text(PROGRAM.render(parts=parts, cases=cases))
        folders = {f"-I{header.parent}" for part in parts for header in part.headers}
        subprocess.run(["cc", *STRICT, *flags, *folders, f"{self._path}.c", "-o", self._path], check=True)

    def steps(self, case, recordings, whole):
        """The steps of each recording [row, column]."""
        n, size = self._cases.index(case), case.encoder.shape[0] + 1
        rows = (np.r_[n, whole, len(values), self._parts[n].scaling.whole(values).ravel()] for values in recordings)
        given = b"".join(one.astype(np.int32).tobytes() for one in rows)
        output = subprocess.run([self._path], input=given, stdout=subprocess.PIPE, check=True).stdout
        output, found = np.frombuffer(output, np.int8), []
        for _ in recordings:
            end = (output[::size] == 0).argmax() * size
            found.append(output[:end].reshape(-1, size)[:, 1:])
            output = output[end + 1 :]
        return found
