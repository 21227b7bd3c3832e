"""Running whole C exports on raw input in one compiled program, and recording what their networks are given."""

import subprocess
from typing import NamedTuple

import numpy as np
from jinja2 import Template

from tests.support.c_networks import SANITIZERS, STRICT

INPUT, STEP, ANSWER, END = range(4)  # what a record of the program's output is
TYPES = {"float32": "float", "float64": "double", "int32": "int32_t", "int16": "int16_t", "uint8": "uint8_t"}

PROGRAM = Template("""\
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
static void put(int32_t kind, int32_t first, int32_t second)
{
    const int32_t record[] = {kind, first, second};
    fwrite(record, sizeof record, 1, stdout);
}
#define GET(what) if (!fread(&what, sizeof what, 1, stdin)) exit(1)
#define FEDTA_TRACE_INPUT(channel, value) put(0, (int32_t)channel, value)
#define FEDTA_TRACE_STEP(state) put(1, 0, 0)
#define ANSWERS(name, call, classes) for (int found = call; found >= 0; found = name##_next(state)) \\
    for (int n = 0; n < classes; n++) put(2, found, name##_scores(state)[n])
{% for name, sources in exports.items() %}
#include "{{ name }}.c"
typedef char {{ name }}_has_its_size[sizeof({{ name }}_state) == {{ sources.state_bytes }} ? 1 : -1];
{% endfor %}
{% for run in runs %}
static void run{{ loop.index }}(void)
{
    {{ run.name }}_state *state = malloc(sizeof *state);
    if (!state) exit(1);
    memset(state, 0xA5, sizeof *state);
    {{ run.name }}_init(state);
    {% for rows in run.recordings %}
    for (long count = 0; count < {{ rows | length }}; count++) {
        {{ types.get(rows.dtype.name, "int64_t") }} row[{{ rows.shape[1] }}];
        GET(row);
        ANSWERS({{ run.name }}, {{ run.call.replace("NAME", run.name) }}, {{ run.name | upper }}_CLASSES);
    }
    ANSWERS({{ run.name }}, {{ run.name }}_finish(state), {{ run.name | upper }}_CLASSES);
    {% endfor %}
    free(state);
    put(3, 0, 0);
}
{% endfor %}
int main(void) { {% for run in runs %}run{{ loop.index }}(); {% endfor %}return 0; }
""")


class Run(NamedTuple):
    """Recordings [row, value] for one export. `call` pushes a `row`, and NAME in it stands for the export's name."""

    name: str
    call: str
    recordings: list[np.ndarray]


class Seen(NamedTuple):
    """Each time step [step, channel] that a network ran, and each answer's class and scores."""

    steps: np.ndarray
    classes: list[int]
    scores: np.ndarray


def run_exports(exports, runs, folder, flags=SANITIZERS):
    """Compile the sources, which are given by name, and return what is `Seen` in each of the runs."""
    for sources in exports.values():
        for file, text in sources.files.items():
            (folder / file).write_text(text, "utf-8")
    (folder / "main.c").write_text(PROGRAM.render(exports=exports, runs=runs, types=TYPES))
    subprocess.run(["cc", *STRICT, *flags, "-o", folder / "main.exe", folder / "main.c"], check=True)
    given = b"".join(rows.tobytes() for run in runs for rows in run.recordings)
    printed = subprocess.run([folder / "main.exe"], input=given, stdout=subprocess.PIPE, check=True).stdout
    records = np.frombuffer(printed, np.int32).reshape(-1, 3)
    parts = np.split(records, np.flatnonzero(records[:, 0] == END))
    return [_seen(exports[run.name].network, *part.T) for run, part in zip(runs, parts, strict=False)]


def _seen(network, kinds, firsts, seconds):
    step, inputs, classes = np.cumsum(kinds == STEP), kinds == INPUT, len(network.classes)
    steps = np.zeros((np.sum(kinds == STEP) + 1, network.inputs), np.int64)
    np.add.at(steps, (step[inputs], firsts[inputs]), seconds[inputs])
    answers = kinds == ANSWER
    return Seen(steps[:-1], firsts[answers][::classes].tolist(), seconds[answers].reshape(-1, classes))
