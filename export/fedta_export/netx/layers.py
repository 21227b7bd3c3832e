"""Writing and reading one layer of a netx file. Where netx misreads what SLAYER meant, we follow netx and warn."""

import logging
from dataclasses import fields, replace

import h5py
import numpy as np

from fedta_export.netx.weights import as_netx_loads
from fedta_hardware import Geometry, InputError, Layer
from fedta_hardware.geometry import Pair
from fedta_hardware.network import InputLayer
from fedta_hardware.neurons import CHIP_NEURONS
from fedta_hardware.neurons.base import ChipNeuron, FieldValue, Integers
from fedta_hardware.neurons.cuba import NETX_DEFAULT
from fedta_hardware.target import FORMATS

log = logging.getLogger(__name__)

MAX_VALUES = 1 << 29
SYNAPTIC = ("dense", "dense_rec", "conv", "pool")  # the types of group that have synapses
PLAIN_INPUT = {"weight": 64, "bias": 0}  # with which SLAYER's input layer passes its input on


def groups_of(file: h5py.File) -> list[h5py.Group]:
    """Return the file's layer groups in order, including those without synapses."""
    return [file[f"layer/{index}"] for index in range(len(file["layer"]))]


def type_of(group: h5py.Group) -> str:
    """Return the `type` of a layer or neuron group."""
    return str(np.ravel(group["type"].asstr()[()])[0])


def start_group(group: h5py.Group, kind: str, shape: tuple[int, ...]) -> None:
    """Write the type and the output shape, which every layer group has."""
    group["type"] = np.bytes_(kind)
    group["shape"] = np.array(shape, np.int32)


def write_layer(group: h5py.Group, layer: Layer) -> None:
    """Write a layer's synapses and neurons into an empty group."""
    # Every number is int32, since a narrower one overflows inside Lava.
    if isinstance(layer, InputLayer):
        start_group(group, "input", layer.shape)
    else:
        _write_synapses(group, layer)
    group["neuron/type"] = np.bytes_(layer.neuron.netx_type)
    for name, value in layer.neuron.fields.items():
        group[f"neuron/{name}"] = np.array(value, np.int32)


def _write_synapses(group: h5py.Group, layer: Layer) -> None:
    changes = [] if layer.geometry else as_netx_loads(layer.weight, layer.recurrent, layer.delay is not None).changes
    if changes:
        raise InputError(
            f"netx misreads a layer whose weights span {layer.weight.min()} to {layer.weight.max()}: {changes[0]}"
        )
    start_group(group, "conv" if layer.geometry else "dense" if layer.recurrent is None else "dense_rec", layer.shape)
    bias = layer.bias if layer.neuron.has_bias else None
    for name, values in {
        "weight": layer.weight,
        "weight_rec": layer.recurrent,
        "bias": bias,
        "delay": layer.delay,
    }.items():
        if values is not None:
            group.create_dataset(name, data=values, dtype=np.int32, compression="gzip", fletcher32=True)
    if layer.geometry:
        for name in ("stride", "padding", "dilation", "groups"):
            group[name] = np.array(getattr(layer.geometry, name), np.int32)


def shape_of(group: h5py.Group) -> tuple[int, ...]:
    """Return the shape of a layer's output."""
    return tuple(int(size) for size in group["shape"][()])


def read_input_layer(group: h5py.Group, spike_exp: int) -> InputLayer:
    """Read an input layer that has neurons."""
    shape = shape_of(group)
    if not 0 < np.prod(shape, dtype=float) <= MAX_VALUES or min(shape) < 1:
        raise InputError(f"its shape of {list(shape)} is impossible")
    for name, plain in PLAIN_INPUT.items():
        values = _integers(group[name]).ravel().tolist() if name in group else [plain]
        if values != [plain]:
            _warn(group, f"netx ignores an input layer's {name} ({values[0]}), so apply that to the data yourself")
    return InputLayer.of(shape, _neuron(group, spike_exp))


def read_layer(group: h5py.Group, input_shape: tuple[int, ...] | None, spike_exp: int) -> Layer:
    """Read a dense, conv or pool layer. The last two need their `input_shape` [channel, y, x]."""
    kind, neuron = type_of(group), _neuron(group, spike_exp)
    if isinstance(group["weight"], h5py.Group):
        raise InputError("it has complex weights, which fedta lacks")
    if "bias" in group and not neuron.has_bias:
        raise InputError("it has sigma_output and a bias, which netx cannot load")
    if "weight_rec" in group and kind != "dense_rec":
        _warn(group, "netx ignores weight_rec unless the layer's type is dense_rec, so it runs without recurrence")
    weight = _integers(group["weight"])
    if kind in ("dense", "dense_rec"):
        return _with_wrapped_bias(group, _dense(group, weight, neuron))
    if "delay" in group:
        raise InputError(f"it is a {kind} layer with delays, which netx ignores. Train it without them.")
    if input_shape is None:
        raise InputError("the file does not record its input's shape [channel, y, x], and none was given")
    weight = weight.reshape(weight.shape[:4])
    stride, padding, dilation = (_pair(group[name]) for name in ("stride", "padding", "dilation"))
    shape = shape_of(group)
    if kind == "pool" and len(input_shape) == 3:
        weight, padding = _pool_as_conv(group, weight[0, 0], input_shape, stride, padding)
    groups = len(weight) if kind == "pool" else int(group["groups"][()])
    geometry = Geometry(input_shape, len(weight), (weight.shape[2], weight.shape[3]), stride, padding, dilation, groups)
    if geometry.shape != shape:
        raise InputError(f"an input of {list(input_shape)} makes it {list(geometry.shape)}, but it is {list(shape)}")
    return _with_wrapped_bias(group, Layer(weight, _bias(group, len(weight)), neuron, geometry=geometry))


def least_input(group: h5py.Group) -> tuple[int, ...]:
    """Return the smallest input [channel, y, x] that gives a conv or pool layer its shape."""
    (channels, *sides), (_, members, *kernel) = shape_of(group), group["weight"].shape[:4]
    axes = zip(sides, kernel, *(_pair(group[name]) for name in ("stride", "padding", "dilation")), strict=True)
    sizes = (max((size - 1) * s + d * (k - 1) + 1 - 2 * p, 1) for size, k, s, p, d in axes)
    return channels if type_of(group) == "pool" else members * int(group["groups"][()]), *sizes


def _pool_as_conv(
    group: h5py.Group, kernel: Integers, input_shape: tuple[int, ...], stride: Pair, padding: Pair
) -> tuple[Integers, Pair]:
    """Return the weights and padding of the conv that equals a pool layer.

    SLAYER pads an uneven image at its end only. Padding both ends, with zeros leading the kernel, does the same.
    """
    channels, height, _ = input_shape
    extra = np.array(input_shape[1:]) % kernel.shape
    if channels > 1 and (stride[0] != len(kernel) or padding[0] or (height + extra[0]) % len(kernel)):
        _warn(group, "SLAYER lets this pool's window run from one channel into the next, and a conv cannot")
    kernel = np.pad(kernel, [(extra[0], 0), (extra[1], 0)])
    return np.tile(kernel, (channels, 1, 1, 1)), (padding[0] + int(extra[0]), padding[1] + int(extra[1]))


def _dense(group: h5py.Group, weight: Integers, neuron: ChipNeuron) -> Layer:
    outputs, recurrent = int(np.prod(shape_of(group))), None
    weight = weight.reshape(outputs, -1) if weight.ndim == 1 else weight
    if type_of(group) == "dense_rec":
        recurrent = _integers(group["weight_rec"]).reshape(len(weight), -1)
    loaded, delay = as_netx_loads(weight, recurrent, "delay" in group), None
    out_of_range = {} if loaded.clipped is None else {"weight": loaded.clipped}
    if "delay" in group:
        delay = _integers(group["delay"])
        if delay.max() > FORMATS.max_delay_steps:
            _warn(group, f"netx clamps its delays of up to {delay.max()} steps to {FORMATS.max_delay_steps}")
            out_of_range["delay"], delay = int(delay.max()), delay.clip(0, FORMATS.max_delay_steps)
        delay = _for_each_synapse(group, delay, weight.shape)
    bias = _bias(group, len(weight))
    layer = Layer(loaded.weight, bias, neuron, delay, recurrent=loaded.recurrent, out_of_range=out_of_range)
    if recurrent is not None and delay is not None:
        loaded.changes.append("netx applies this layer's delays both to its input and to its recurrent spikes")
    for change in loaded.changes:
        _warn(group, change)
    return layer


def _bias(group: h5py.Group, channels: int) -> Integers:
    return _integers(group["bias"]) if "bias" in group else np.zeros(channels, np.int32)


def _with_wrapped_bias(group: h5py.Group, layer: Layer) -> Layer:
    """Return the layer as Lava runs it, where a CUBA neuron's bias wraps at 16 bits."""
    wrapped = layer.bias.astype(np.int16).astype(np.int32)
    if layer.neuron.graded or np.array_equal(wrapped, layer.bias):
        return layer
    worst = np.where(wrapped != layer.bias, np.abs(layer.bias), 0).argmax()
    _warn(group, f"Lava wraps a bias at 16 bits, which turns {layer.bias[worst]} into {wrapped[worst]}")
    return replace(layer, bias=wrapped, out_of_range={**layer.out_of_range, "bias": int(layer.bias[worst])})


def _for_each_synapse(group: h5py.Group, delay: Integers, shape: tuple[int, ...]) -> Integers:
    if delay.shape == shape[:1]:
        _warn(group, "SLAYER delays this layer's output, but netx delays its input, which differs if it has a bias")
        delay = delay[:, None]
    return np.broadcast_to(delay, shape)


def _neuron(group: h5py.Group, spike_exp: int) -> ChipNeuron:
    if "neuron" not in group:
        _warn(group, "it has no neurons, so netx gives it ones that sum their input and never fire")
        return NETX_DEFAULT
    neuron = group["neuron"]
    if (kind := CHIP_NEURONS.get(type_of(neuron))) is None:
        known = ", ".join(sorted({each.netx_type for each in CHIP_NEURONS.values()}))
        meaning = " (resonate-and-fire)" if "RF" in type_of(neuron) else ""
        raise InputError(f"its neurons have the type '{type_of(neuron)}'{meaning}, which fedta lacks. It has {known}.")
    if "messageBits" in neuron:
        raise InputError("its neurons have messageBits, with which netx fails")
    kind = kind.variant(neuron.keys(), at_input=type_of(group) == "input")
    if "weight_exp" in neuron:
        _warn(group, "netx ignores the weight exponents of WgtScaleBatchNorm")
    for name, (harmless, problem) in kind.netx_ignores.items():
        if name in neuron and np.any(neuron[name][()] != harmless):
            _warn(group, problem)
    if not kind.graded and neuron["vThMant"].dtype.kind in "iu":
        threshold = neuron["vThMant"]
        largest = int(np.max(threshold[()]))
        if largest << FORMATS.state_shift > np.iinfo(threshold.dtype).max:
            raise InputError(f"its vThMant of {largest} overflows in Lava as {threshold.dtype}. Store it as int32.")
    arguments = {field.name: spike_exp for field in fields(kind) if field.name == "spike_exp"}
    return kind(*(_field(neuron[name]) for name in kind.netx_fields), **arguments)


def _integers(dataset: h5py.Dataset) -> Integers:
    """Read a dataset as integers. SLAYER stores floats, and netx cuts off their fractions."""
    if dataset.size > MAX_VALUES:  # a few bytes of a file can declare any size
        raise InputError(f"{dataset.name[1:]} has {dataset.size:,} values, and the limit is {MAX_VALUES:,}")
    values = np.asarray(dataset[()])
    if not (np.abs(values.astype(np.float64)) < 2**31).all():
        raise InputError(f"{dataset.name[1:]} holds NaN, or a number too large")
    integers = values.astype(np.int32)
    if (lost := np.abs(values - integers)).any():
        name, worst = dataset.name.rpartition("/")[2], lost.argmax()
        _warn(
            dataset.parent,
            f"netx cuts its {name} to whole numbers, as {values.flat[worst]:.9g} to {integers.flat[worst]}",
        )
    return integers


def _field(dataset: h5py.Dataset) -> FieldValue:
    values = _integers(dataset).ravel().tolist()
    return values[0] if len(values) == 1 else tuple(values)


def _pair(dataset: h5py.Dataset) -> Pair:
    y, x = np.broadcast_to(_integers(dataset), 2).tolist()
    return y, x


def _warn(group: h5py.Group, problem: str) -> None:
    log.warning("%s, %s: %s. These results follow Lava, not SLAYER.", group.file.filename, group.name[1:], problem)
