"""Seeded random networks for the C runtime, and running many of them in one compiled program."""

import subprocess
from dataclasses import replace

import numpy as np
from jinja2 import Template

from fedta_export.c import Part, network_part
from fedta_hardware import Cuba, Layer
from fedta_hardware.inputs import StoredEncoder
from fedta_hardware.network import InputLayer, Output
from fedta_hardware.neurons.cuba import INTEGRATOR
from fedta_sim import Frames, Simulator
from tests.support.networks import network_of, random_conv, random_layer

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

PLAIN = Cuba(2000, 500, 400)

# Each kind's hidden layers, and what else marks it. A tuple is a choice, and "a+b" has the traits of both.
DELAYS = ("plain", "axonal", "synaptic")
ANY = (*DELAYS, "varied", "ties", "pruned", "recurrent", "free", "free+axonal", "free+pruned", "4 bits", "odd")
KINDS = {
    "reset-free": (["free", "free+axonal", "free+pruned"], "graded"),
    "loihi": (["plain", "ties", "varied"], "counts"),
    "overflows": (["saturating", "saturating+free", "saturating"], "huge"),
    "delays": (["axonal", "free+synaptic", "synaptic"], "graded"),
    "delayed counts": (["synaptic", "axonal+pruned"], "counts"),
    "binary": ([DELAYS, "free"], "binary"),
    "few bits": (["2 bits", "free+4 bits", "3 bits", "odd"], "counts"),
    "conv": (["conv+wide", "free+pool", ("conv", "free+conv+wide")], "huge graded"),
    "recurrent": (["recurrent", "recurrent+axonal", "recurrent+synaptic"], "counts"),
    "continuous": (["free", "free+axonal", ("recurrent", "synaptic")], "graded continuous"),
    "spike counts": (["input", "free"], "counts fires"),
    "mixed": ([("conv", "pool", "input", *ANY), ANY, ANY], None),
}

PROGRAM = Template("""\
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
static void put(int32_t number) { fwrite(&number, sizeof number, 1, stdout); }
static int32_t get(void) { int32_t number; if (!fread(&number, sizeof number, 1, stdin)) exit(1); return number; }
#define FEDTA_TRACE(layer, neuron, value) (put(layer), put((int32_t)neuron))
{% for name, part, network in cases %}
{% for header in part.headers %}#include "{{ header.name }}"
{% endfor %}
typedef struct { {% for field in part.members %}{{ field.declaration }} {% endfor %} } {{ name }}_state;
typedef char {{ name }}_has_its_size[sizeof({{ name }}_state) == {{ part.ram_bytes }} ? 1 : -1];
{% for table in part.tables %}{{ table.definition }}
{% endfor %}
{{ part.code }}
static void {{ name }}_run(void)
{
    {{ name }}_state *state = malloc(sizeof *state);
    if (!state) exit(1);
    memset(state, 0xA5, sizeof *state);
    for (int32_t samples = get(); samples; samples--) {
        {{ name }}_network_reset(state);
        for (int32_t steps = get(); steps; steps--) {
            for (int32_t events = get(); events; events--) {
                uint32_t channel = (uint32_t)get();
                {{ name }}_network_add(state, channel, get());
            }
            {{ name }}_network_step(state);
            for (uint32_t index = 0; index < {{ network.classes | length }}; index++) {
                put({{ name }}_network_score(state, index));
            }
            put({{ name }}_network_best(state));
        }
    }
    free(state);
    put(INT32_MIN);
}
{% endfor %}
int main(void) { {% for name, part, network in cases %}{{ name }}_run(); {% endfor %}return 0; }
""")
END = -(2**31)  # follows each network's output, and is no score


def _size(rng, widest):
    """Draw a layer's size. It is often at the edge of a quad, a block or a word of bits."""
    return int(rng.choice([2, 4, 16, 17, 31, 32, 33, 64]) if rng.random() < 0.3 else rng.integers(3, widest))


def _layer(rng, traits, shape, widest):
    inputs = int(np.prod(shape))
    if "input" in traits:
        return InputLayer.of(shape, Cuba(int(rng.integers(500, 4097)), int(rng.integers(0, 2000)), 4))
    outputs = inputs if traits > {"recurrent"} else _size(rng, widest)
    base = next((kind for kind in ("saturating", "axonal", "synaptic", "varied", "ties") if kind in traits), "plain")
    if traits & {"conv", "pool"}:
        layer = random_conv(rng, shape, "pool" in traits)
        if "wide" in traits:
            geometry = replace(layer.geometry, channels=3 * layer.geometry.channels)
            layer = Layer(
                rng.permutation(np.vstack(3 * [layer.weight])),
                rng.permutation(np.tile(layer.bias, 3)),
                PLAIN,
                None,
                geometry,
            )
    else:
        layer = random_layer(rng, inputs, outputs, base)
    weight = layer.weight
    for bits in (2, 3, 4):
        if f"{bits} bits" in traits:
            weight = rng.integers(-(1 << bits - 1), 1 << bits - 1, weight.shape, dtype=np.int32) << 9 - bits
    if "odd" in traits:
        weight = weight - rng.integers(0, 2, weight.shape, dtype=np.int32)
    if "pruned" in traits:
        weight = weight * (rng.random(weight.shape) < 0.2)
    if "recurrent" in traits:
        layer = replace(layer, recurrent=random_layer(rng, outputs, outputs, "plain").weight)
    if "free" in traits:
        layer = replace(layer, neuron=replace(layer.neuron, voltage_decay=int(rng.choice([4095, 4095, 4095, 4096]))))
    return replace(layer, weight=weight)


def random_case(seed, kind):
    """Draw a network whose every hidden layer fires, and samples of unequal lengths for it."""
    rng, (recipe, marks) = np.random.default_rng([seed, list(KINDS).index(kind)]), KINDS[kind]
    if marks is None:
        marks = f"{rng.choice(['counts', 'graded', 'binary', 'huge'])} {rng.choice(['', 'continuous', 'fires'])}"
    while True:
        widest, layers = int(rng.choice([20, 40, 150])), []
        hidden = [set(str(rng.choice(np.ravel(each))).split("+")) for each in recipe]
        shape = (2, 7, 10) if hidden[0] & {"conv", "pool"} else (_size(rng, widest) - 1,)
        for traits in [*hidden, {"plain"}]:
            layers.append(_layer(rng, traits, layers[-1].shape if layers else shape, widest))
        if "fires" not in marks:
            leaky = replace(INTEGRATOR, current_decay=300, voltage_decay=200)
            layers[-1] = replace(layers[-1], neuron=leaky if "continuous" in marks else INTEGRATOR)
        network = network_of(layers, 0 if "binary" in marks else 16)
        encoding = replace(network.encoding, encoder=StoredEncoder(graded="graded" in marks))
        network = replace(network, encoding=encoding, output=Output(continuous="continuous" in marks))

        lengths = rng.integers(70, 100, 3)  # longer than the longest delay
        size = lengths.sum(), network.inputs
        values = rng.integers(-127, 128, size) if "graded" in marks else rng.integers(1, 4, size)
        if "huge" in marks:  # past the 16 bits of a sum, the 24 of a state, and the 32 of the drive
            values = values << rng.integers(0, 24, size) * (rng.random(size) < 0.03)
        frames = Frames.from_rows(values * (rng.random(size) < 0.3), lengths)
        trace = Simulator(network).run(frames)
        firing = trace.spikes if "fires" in marks else trace.spikes[:-1]
        if all(0.02 < layer.counts.mean() < 0.9 for layer in firing):
            return network, frames


def simulated(network, frames):
    """Return what the program must print: for each step, its spikes as (layer, neuron), its scores and its class."""
    trace = Simulator(network).run(frames, history=True)
    scores = trace.history
    if network.layers[-1].neuron.fires:
        scores = np.vstack([trace.spikes[-1].sample(sample).cumsum(axis=0) for sample in range(len(frames))])
    spikes, numbers = [layer.counts for layer in trace.spikes], []
    for step, row in enumerate(scores):
        for index, layer in enumerate(spikes):
            neurons = layer.indices[layer.indptr[step] : layer.indptr[step + 1]]
            numbers.append(np.column_stack([np.full(len(neurons), index), neurons]).ravel())
        numbers += [row, [row.argmax()]]
    return np.concatenate(numbers)


def _as_calls(frames):
    """Return the program's input. Each count of 2 or 3 comes in two calls, as events would."""
    numbers, counts = [[len(frames)]], frames.counts
    for start, length in zip(frames.starts, frames.lengths, strict=True):
        numbers.append([length])
        for step in range(start, start + length):
            entries = slice(counts.indptr[step], counts.indptr[step + 1])
            channels, values = counts.indices[entries], counts.data[entries]
            split = np.isin(values, (2, 3))
            calls = np.column_stack([np.r_[channels, channels[split]], np.r_[values - split, split[split]]])
            numbers += [[len(calls)], calls.ravel()]
    return np.concatenate(numbers).astype(np.int32).tobytes()


def run_in_c(cases, folder, flags):
    """Compile networks into one program, run each on its frames, and return what each printed."""
    parts = [(f"net{n}", network_part(network, f"net{n}"), network) for n, (network, _) in enumerate(cases)]
    for header in sum((part for _, part, _ in parts), Part()).headers:
        (folder / header.name).write_bytes(header.read_bytes())
    (folder / "main.c").write_text(PROGRAM.render(cases=parts))
    program = folder / "main.exe"
    subprocess.run(["cc", *STRICT, *flags, "-o", program, folder / "main.c"], check=True)
    calls = b"".join(_as_calls(frames) for _, frames in cases)
    printed = np.frombuffer(subprocess.run([program], input=calls, stdout=subprocess.PIPE, check=True).stdout, np.int32)
    return [numbers[:-1] for numbers in np.split(printed, np.flatnonzero(printed == END) + 1)[:-1]]
