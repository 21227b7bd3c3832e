"""All that crosses the wire: one of these records as JSON, and arrays as safetensors. Neither can hold code."""

from typing import Annotated, Any, Literal, NamedTuple

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load, save

from fedta.config.fields import Name, NonNegative, Probability
from fedta.neurons.base import State
from fedta.runs.model_file import on_host
from fedta_sim.counts import LayerCounts

VERSION = 1

Size = Annotated[int, Field(ge=1, lt=2**62)]
Tally = Annotated[int, Field(ge=0, lt=2**62)]
Token = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
# The other side's words are printed, and must not steer the terminal.
Text = Annotated[str, AfterValidator(lambda text: "".join(c if c.isprintable() else " " for c in text[:1000]))]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, ser_json_inf_nan="constants")


class Hello(Record):
    """The server asks a device what it has."""

    kind: Literal["hello"] = "hello"
    run: Token
    config: dict[str, Any]


class Setting(Record):
    """It comes with every task, so that a device needs no memory of an earlier message."""

    run: Token
    session: Token  # of the process that said hello
    config: dict[str, Any]
    shape: tuple[Size, ...]
    classes: tuple[str, ...]
    steps_ns: list[Size]  # of all clients


class Task(Record):
    """With the model's state; for `measure`, one for each step; for `finish`, the whole model."""

    kind: Literal["train", "measure", "validate", "finish"]
    setting: Setting
    rounds: Tally  # that have finished
    model: dict[str, Any] = Field(default_factory=dict)


class Stop(Record):
    kind: Literal["stop"] = "stop"
    refusal: Text | None = None  # otherwise the run is done


class About(Record):
    kind: Literal["about"] = "about"
    session: Token
    name: Name
    dt_ns: Size
    data_dt_ns: Size | None
    shape: Annotated[tuple[Size, ...], Field(min_length=1, max_length=8)]
    shape_is_least: bool  # it was found from the events, and the sensor may be larger
    classes: tuple[str, ...]
    samples: Size
    typical_ns: Size
    longest_ns: Size
    budget: tuple[NonNegative, Probability] | None  # ε and δ for this run


class Trained(Record):
    """With the state, or with the statistics for each step."""

    model_config = ConfigDict(allow_inf_nan=True)  # so that a NaN is reported as one
    kind: Literal["trained"] = "trained"
    metrics: dict[Literal["loss", "seconds", "macs", "additions", "energy_joules", "clip_norm"], float]


class Validated(Record):
    kind: Literal["validated"] = "validated"
    accuracy: Probability
    samples: Tally


class Score(Record):
    """The parts of an entry of results.json that need test data."""

    test_samples: Size
    accuracy: dict[Literal["float", "quantized", "back_to_back"], Probability | None]
    confusion: dict[Literal["float", "quantized"], list[tuple[Tally, Tally, Size]]]
    lava: dict[Literal["samples", "mismatches"], Tally] | None
    counts: dict[Literal["estimated", "estimated_graded", "simulated", "simulated_graded"], list[LayerCounts]]
    overflows: list[tuple[Literal["synaptic_input", "current", "voltage"], Text]]


class Spending(Record):
    epsilon: NonNegative
    noise_multiplier: NonNegative
    sample_rate: Probability
    steps: Tally
    clip_norm: NonNegative


class Finished(Record):
    kind: Literal["finished"] = "finished"
    score: Score | None  # a private device keeps it
    spending: Spending | None


class Declined(Record):
    kind: Literal["declined"] = "declined"
    reason: Text
    cause: Literal["fault", "budget", "other session"] = "fault"


AnyRecord = Hello | Task | Stop | About | Trained | Validated | Finished | Declined
_RECORDS: TypeAdapter[AnyRecord] = TypeAdapter(Annotated[AnyRecord, Field(discriminator="kind")])


class Letter(NamedTuple):
    record: AnyRecord
    tensors: State


class UnreadableError(ValueError):
    """Its text follows the sender's name."""


def pack(record: AnyRecord, tensors: State | None = None) -> RecordDict:
    content = RecordDict({"fedta": ConfigRecord({"version": VERSION, "record": record.model_dump_json()})})
    if tensors:  # as one array, since Flower makes a request for each
        data = save(on_host(tensors))
        content["tensors"] = ArrayRecord({"all": Array("uint8", (len(data),), "safetensors", data)})
    return content


def unpack(content: RecordDict) -> Letter:
    try:
        header = content.config_records["fedta"]
        if header["version"] != VERSION:
            raise UnreadableError("has a fedta that speaks another protocol. Install the same release on both sides")
        tensors = load(content.array_records["tensors"]["all"].data) if "tensors" in content else {}
        return Letter(_RECORDS.validate_json(str(header["record"])), tensors)
    except UnreadableError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError):
        raise UnreadableError("sent a message that cannot be read") from None


def misfit(state: State, wanted: State) -> str | None:
    """How `state` differs from the names, shapes and types of `wanted`."""
    if state.keys() != wanted.keys():
        return "sent the arrays of another network"
    for name, like in wanted.items():
        if (state[name].shape, state[name].dtype) != (like.shape, like.dtype):
            found, right = (f"{list(own.shape)} {own.dtype}".replace("torch.", "") for own in (state[name], like))
            return f"sent the wrong shape: {name} is {found}, not {right}"
    return None
