"""An integer network's share of a C export: how its layers are wired, and the functions that run them."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fedta_export.c.neurons import add_input, cuba_neurons
from fedta_export.c.part import Field, Part, Table
from fedta_export.c.record import Record, words_for
from fedta_export.c.synapses import conv_synapses, delayed_synapses, matrix_synapses, sparse_synapses
from fedta_hardware import Cuba, InputError, IntegerNetwork, Layer
from fedta_hardware.network import InputLayer
from fedta_hardware.neurons.base import Integers
from fedta_hardware.target import FORMATS

MOST_VALUES = 1 << 26  # in one array, so that the state's size and every index stay far within 32 bits


@dataclass(frozen=True, eq=False)
class Connection:
    """The way from the input, or from a layer's spikes, to a layer's drive."""

    owner: str
    sender: int | None  # a layer, or None for the input
    sources: int
    has_values: bool
    synapses: Record
    ring: Record | None  # where messages wait: for their delay, or to make a count one spike
    delays: Table | None  # of each source. A ring without them holds the past, for a delay at each synapse
    before: Field | None  # the last step's spikes, if only the changes are sent
    arrived: Field | None  # the same, after their delays


@dataclass(frozen=True, eq=False)
class Stage:
    """A layer as the template needs it."""

    size: int
    connections: list[Connection]
    neurons: Record
    wraps: bool  # whether its input is wrapped at 24 bits, as Lava does for a conv with graded input


def network_part(network: IntegerNetwork, name: str) -> Part:
    """Return the state, tables and code of a network, or raise an `InputError` if the runtime cannot hold it.

    The code defines `NAME_network_reset`, `_add`, `_step`, `_score` and `_best`, as its template describes.
    It gives the spikes and outputs of `fedta_sim.Simulator` for any input, overflows included.
    """
    for index, layer in enumerate(network.layers):
        _check(index, layer)
    stages = [_stage(network, index, name) for index in range(len(network.layers))]

    part = Part()
    for stage in stages:
        part += stage.neurons.part
        for each in stage.connections:
            fields = tuple(field for field in (each.before, each.arrived) if field)
            part += each.synapses.part + Part(fields, (each.delays,) if each.delays else ())
            if each.ring:
                part += each.ring.part
    counts_spikes = network.layers[-1].neuron.fires
    if counts_spikes:
        part += Part((Field("net_counts", "uint32_t", len(network.classes)),))
    # Layers share the drive and the queue, which are as long as the longest that any needs.
    longest = {field.name: field for field in sorted(part.fields, key=lambda field: field.bytes)}
    part = replace(part, fields=tuple(longest.values()))

    # Each connection takes a step on the chip, so a layer has had that many when the first input of a stream arrives.
    head_starts = [0] * len(stages) if network.resets else network.latencies
    code = _template().render(
        name=name, stages=stages, fields=part.members, counts_spikes=counts_spikes, head_starts=head_starts
    )
    return replace(part, code=code)


def _check(index: int, layer: Layer) -> None:
    if not isinstance(layer.neuron, Cuba):
        raise InputError(
            f"layer {index} has sigma-delta ({layer.neuron.netx_type}) neurons, and the C export runs only CUBA. "
            "Simulate the netx file instead."
        )
    sizes = {"neurons": layer.outputs, "inputs in flight": _rows(layer) * layer.inputs, "weights": layer.weight.size}
    for what, size in sizes.items():
        if size > MOST_VALUES:
            raise InputError(
                f"layer {index} has {size:,} {what}, and the C export holds at most {MOST_VALUES:,}. Make it smaller."
            )


def _stage(network: IntegerNetwork, index: int, name: str) -> Stage:
    layer = network.layers[index]
    used_bits = int(np.bitwise_or.reduce(layer.stored_weights, axis=None)) or 1
    shift = min((used_bits & -used_bits).bit_length() - 1, 8)  # low bits that no weight uses are not stored
    sender = index - 1 if index else None
    connections = [_connection(network, index, name, sender, layer.weight >> shift)]
    if layer.recurrent is not None:
        connections.append(_connection(network, index, name, index, layer.recurrent >> shift))

    is_read = index == len(network.layers) - 1 and not layer.neuron.fires
    neurons = cuba_neurons(name, f"layer{index}", layer, not connections[0].has_values, is_read)
    wraps = layer.geometry is not None and network.receives_values(index)
    sums = add_input(neurons, layer.outputs, lasts=connections[0].before is not None, apart=wraps)
    for each in connections:
        each.synapses.members["shift"] = FORMATS.state_shift + shift
        each.synapses.point_to("sums", sums)
    return Stage(layer.outputs, connections, neurons, wraps)


def _connection(network: IntegerNetwork, index: int, name: str, sender: int | None, weight: Integers) -> Connection:
    """Return a layer's connection from `sender`, which is the layer itself for its recurrent weights."""
    layer = network.layers[index]
    owner = f"recurrent{index}" if sender == index else f"layer{index}"
    sources = layer.outputs if sender == index else layer.inputs
    has_values = sender is None and network.encoding.message_bits > 0
    rows = _rows(layer)
    delay = layer.delay if rows > 1 else None
    at_synapses = delay is not None and bool((delay != delay[0]).any())

    if isinstance(layer, InputLayer):
        synapses = sparse_synapses(name, owner, layer.synapses)
    elif layer.geometry:
        synapses = conv_synapses(name, owner, weight, layer.geometry)
    elif delay is not None and at_synapses:
        synapses = delayed_synapses(name, owner, weight, delay)
    else:
        synapses = matrix_synapses(name, owner, weight, has_values)

    ring = delays = before = arrived = None
    if delay is not None or (sender is None and not has_values):
        ring = _ring(name, owner, sources, rows, has_values)
    if delay is not None and not at_synapses:
        delays = Table.of(f"{name}_{owner}_delays", delay[0])
    if sender is not None and not at_synapses and _sends_changes(network.layers[sender], layer):
        before = Field(f"net_{owner}_before", "uint32_t", words_for(sources))
        arrived = replace(before, name=f"net_{owner}_arrived") if ring else None
    return Connection(owner, sender, sources, has_values, synapses, ring, delays, before, arrived)


def _sends_changes(sender: Layer, receiver: Layer) -> bool:
    """Tell whether a layer's spikes come in runs, so that their changes are less work. That takes a lasting drive."""
    in_runs = isinstance(sender.neuron, Cuba) and sender.neuron.reset_free
    return in_runs and receiver.recurrent is None


def _rows(layer: Layer) -> int:
    """Return the time steps over which a layer's input is spread by its delays."""
    return 1 if layer.delay is None else int(layer.delay.max()) + 1


def _ring(name: str, owner: str, sources: int, rows: int, has_values: bool) -> Record:
    ring = Record("ring", name, owner, {"sources": sources, "rows": rows, "has_values": int(has_values)})
    ring.add_state("now", "uint8_t")
    ring.add_state("bits", "uint32_t", rows * words_for(sources))
    if has_values:
        ring.add_state("values", "int32_t", rows * sources)
    return ring


@cache
def _template() -> Template:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return templates.get_template("network.c.j2")
