"""Writing and reading one layer of a netx file. Where netx misreads what SLAYER meant, we follow netx and warn."""

import logging

import h5py
import numpy as np

from fedta_hardware import Geometry, InputError, Layer
from fedta_hardware.geometry import Pair
from fedta_hardware.neurons import CHIP_NEURONS
from fedta_hardware.neurons.base import ChipNeuron, FieldValue, Integers
from fedta_hardware.neurons.cuba import NETX_DEFAULT
from fedta_hardware.target import FORMATS

log = logging.getLogger(__name__)

MAX_VALUES = 1 << 29
SYNAPTIC = ("dense", "conv", "pool")  # the types of group that become a layer


def groups_of(file: h5py.File) -> list[h5py.Group]:
    """Return the file's layer groups in order, including those without synapses."""
    return [file[f"layer/{index}"] for index in range(len(file["layer"]))]


def type_of(group: h5py.Group) -> str:
    """Return the `type` of a layer or neuron group."""
    return str(np.ravel(group["type"].asstr()[()])[0])


def check_dense_weights(weight: Integers) -> None:
    """Refuse weights that netx would change as it loads them."""
    low, high = int(weight.min()), int(weight.max())
    if low < FORMATS.min_weight or high > FORMATS.max_weight:
        limits = f"{FORMATS.min_weight} to {FORMATS.max_weight}"
        raise InputError(f"netx misreads weights outside {limits}, and these span {low} to {high}")
    if high <= 0 and low.bit_count() <= 1:
        raise InputError(f"netx misreads a matrix with no positive weight whose least is {low}")


def start_group(group: h5py.Group, kind: str, shape: tuple[int, ...]) -> None:
    """Write the type and the output shape, which every layer group has."""
    group["type"] = np.bytes_(kind)
    group["shape"] = np.array(shape, np.int32)


def write_layer(group: h5py.Group, layer: Layer) -> None:
    """Write a layer's synapses and neurons into an empty group."""
    # Every number is int32, since a narrower one overflows inside Lava.
    start_group(group, "conv" if layer.geometry else "dense", layer.shape)
    for name, values in (("weight", layer.weight), ("bias", layer.bias), ("delay", layer.delay)):
        if values is not None:
            group.create_dataset(name, data=values, dtype=np.int32, compression="gzip", fletcher32=True)
    if layer.geometry:
        for name in ("stride", "padding", "dilation", "groups"):
            group[name] = np.array(getattr(layer.geometry, name), np.int32)
    group["neuron/type"] = np.bytes_(layer.neuron.netx_type)
    for name, value in layer.neuron.fields.items():
        group[f"neuron/{name}"] = np.array(value, np.int32)


def read_layer(group: h5py.Group, input_shape: tuple[int, ...] | None) -> Layer:
    """Read a dense, conv or pool layer. The last two need their `input_shape` [channel, y, x]."""
    if isinstance(group["weight"], h5py.Group):
        raise InputError("it has complex weights, which fedta lacks")
    kind, weight, neuron = type_of(group), _integers(group["weight"]), _neuron(group)
    if kind == "dense":
        weight = _dense_weights(group, weight)
        return Layer(weight, _bias(group, len(weight)), neuron, _delay(group, weight))
    if "delay" in group:
        raise InputError(f"it is a {kind} layer with delays, which netx ignores. Train it without them.")
    if input_shape is None:
        raise InputError("the file does not record its input's shape [channel, y, x], and none was given")
    weight = weight.reshape(weight.shape[:4])
    stride, padding, dilation = (_pair(group[name]) for name in ("stride", "padding", "dilation"))
    shape = tuple(int(size) for size in group["shape"][()])
    if kind == "pool" and len(input_shape) == 3:
        weight, padding = _pool_as_conv(group, weight[0, 0], input_shape, stride, padding)
    groups = len(weight) if kind == "pool" else int(group["groups"][()])
    geometry = Geometry(input_shape, len(weight), (weight.shape[2], weight.shape[3]), stride, padding, dilation, groups)
    if geometry.shape != shape:
        raise InputError(f"an input of {list(input_shape)} makes it {list(geometry.shape)}, but it is {list(shape)}")
    return Layer(weight, _bias(group, len(weight)), neuron, geometry=geometry)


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


def _dense_weights(group: h5py.Group, weight: Integers) -> Integers:
    if weight.ndim == 1:
        weight = weight.reshape(int(np.prod(group["shape"][()])), -1)
    if weight.min() < 0 < weight.max() and (weight.min() < FORMATS.min_weight or weight.max() > FORMATS.max_weight):
        _warn(group, f"netx clips its weights to the range {FORMATS.min_weight} to {FORMATS.max_weight}")
        weight = weight.clip(FORMATS.min_weight, FORMATS.max_weight)
    check_dense_weights(weight)
    return weight


def _bias(group: h5py.Group, channels: int) -> Integers:
    """Read the bias, wrapped at 16 bits as in Lava."""
    bias = _integers(group["bias"]) if "bias" in group else np.zeros(channels)
    return bias.astype(np.int16).astype(np.int32)


def _delay(group: h5py.Group, weight: Integers) -> Integers | None:
    if "delay" not in group:
        return None
    delay = _integers(group["delay"])
    if delay.max() > FORMATS.max_delay_steps:
        _warn(group, f"netx clamps its delays to {FORMATS.max_delay_steps} steps")
        delay = delay.clip(0, FORMATS.max_delay_steps)
    if delay.shape == weight.shape[:1]:
        _warn(group, "SLAYER delays this layer's output, but netx delays its input, which differs if it has a bias")
        delay = delay[:, None]
    return np.broadcast_to(delay, weight.shape)


def _neuron(group: h5py.Group) -> ChipNeuron:
    if "neuron" not in group:
        _warn(group, "it has no neurons, so netx gives it ones that sum their input and never fire")
        return NETX_DEFAULT
    neuron = group["neuron"]
    if (kind := CHIP_NEURONS.get(type_of(neuron))) is None:
        known = ", ".join(sorted({each.netx_type for each in CHIP_NEURONS.values()}))
        raise InputError(f"its neurons have the type '{type_of(neuron)}', which fedta lacks. It has {known}.")
    if "weight_exp" in neuron:
        _warn(group, "netx ignores the weight exponents of WgtScaleBatchNorm")
    for flag, problem in kind.netx_ignores.items():
        if flag in neuron and neuron[flag][()]:
            _warn(group, problem)
    return kind(*(_field(neuron[name]) for name in kind.netx_fields))


def _integers(dataset: h5py.Dataset) -> Integers:
    """Read a dataset as integers. SLAYER stores floats, and netx cuts off their fractions."""
    if dataset.size > MAX_VALUES:  # a few bytes of a file can declare any size
        raise InputError(f"{dataset.name[1:]} has {dataset.size:,} values, and the limit is {MAX_VALUES:,}")
    values = np.asarray(dataset[()])
    if not (np.abs(values.astype(np.float64)) < 2**31).all():
        raise InputError(f"{dataset.name[1:]} holds NaN, or a number too large")
    return values.astype(np.int32)


def _field(dataset: h5py.Dataset) -> FieldValue:
    values = _integers(dataset).ravel().tolist()
    return values[0] if len(values) == 1 else tuple(values)


def _pair(dataset: h5py.Dataset) -> Pair:
    y, x = np.broadcast_to(_integers(dataset), 2).tolist()
    return y, x


def _warn(group: h5py.Group, problem: str) -> None:
    log.warning("%s, %s: %s. These results follow Lava, not SLAYER.", group.file.filename, group.name[1:], problem)
