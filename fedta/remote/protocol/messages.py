"""Every message between the server and a device.

A message is one of these records as JSON, with tensors as safetensors, so it cannot hold code. The names of the fields
are the wire protocol, and must not change within a `VERSION`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, cast, get_args

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator
from safetensors import SafetensorError
from safetensors.torch import load, save

from fedta.config.fields import Name, NonNegative, Probability
from fedta.encoders import restored
from fedta.encoders.signals import SignalEncoder, Summary, Survey
from fedta.encoders.survey import check_survey
from fedta.neurons.base import State
from fedta.runs.model_file import on_host, prefixed
from fedta_hardware import InputError
from fedta_hardware.inputs import StoredEncoder
from fedta_sim.energy import LayerCounts

VERSION = 3
INLINE_BYTES = 48 << 10  # tensors up to this size travel within the record, in one piece

TaskKind = Literal[
    "summarise", "train", "measure", "classes", "skew", "rates", "activity", "validate", "answer", "finish"
]
Cause = Literal["fault", "budget", "other session", "needs a new sum"]
CountKind = Literal["estimated", "estimated_graded", "simulated", "simulated_graded"]
SHARED_COUNTS = get_args(CountKind)
Size = Annotated[int, Field(ge=1, lt=2**62)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Token = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
PublicKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Deviation = Annotated[float, Field(gt=0, lt=1e100)]
# Text from the other side is printed, so control characters are removed from it.
Text = Annotated[str, AfterValidator(lambda text: "".join(c if c.isprintable() else " " for c in text[:1000]))]


class WireRecord(BaseModel):
    """The base of all that is sent as JSON. It refuses NaN and infinity."""

    model_config = ConfigDict(allow_inf_nan=False, ser_json_inf_nan="constants")


class Hello(WireRecord):
    """The server asks a newly connected device to describe itself. The reply is `DeviceInfo`."""

    kind: Literal["hello"] = "hello"
    run: Token
    config: dict[str, Any]
    typical_ns: Size | None = None  # the duration of the run's recordings, once it has begun
    preliminary: bool = False  # the server asks for some sums first, and then greets the device again
    masked: bool = False  # whether the run's sums are masked, so that the device keeps its size and its scales


class RunContext(WireRecord):
    """What a device must know of the run. Every task carries it, so a device need not remember earlier messages."""

    run: Token
    session: Token  # identifies the device's process that answered `Hello`
    config: dict[str, Any]
    shape: tuple[Size, ...]
    classes: tuple[str, ...]
    steps_ns: list[Size]  # the time steps of all clients
    server_dt_ns: Size  # to which a device adapts its update
    fold: Count | None = None  # in cross-validation, the part of its training samples that a device validates on


class Task(WireRecord):
    """The server asks a device to do one piece of work.

    Its tensors are the whole model for `finish`. For `answer` they are the group `question` and, once in each round,
    the group `model`. For `summarise` they are the totals of the passes so far. Otherwise they are the model's states,
    grouped by their time step. The reply to a masked task is `Ready`.
    """

    kind: TaskKind
    setting: RunContext
    rounds: Count  # the number of finished rounds
    model: dict[str, Any] = Field(default_factory=dict)  # the model file's header, if the whole model is sent
    question: dict[str, Any] = Field(default_factory=dict)  # for `answer`, as `Question.as_record` gives it
    unchanged: tuple[Text, ...] = ()  # its arrays that are those of the device's last question, and are not sent again
    number: Count = 0  # of the sum that the work is for
    member: Count | None = None  # the device's number in the group, if the sum is masked


class Step(WireRecord):
    """One stage of a masked sum, after its `Task`. Its tensor has the bytes of a request of `fedta.secure`."""

    kind: Literal["step"] = "step"
    run: Token
    session: Token
    number: Count
    member: Count
    stage: Literal["share", "mask", "confirm", "unmask"]
    keys: dict[Count, PublicKey] = Field(default_factory=dict)  # at `share`, the members', if the device pins them
    group: tuple[Size, ...] = ()  # at `mask`, the members' time steps


class Stop(WireRecord):
    """The server tells a device to leave."""

    kind: Literal["stop"] = "stop"
    refusal: Text | None = None  # why the device is refused; None when the run has finished


class SignalSummary(WireRecord):
    """The encoder that suits a device's signals, from which the server fits one for all."""

    encoder: StoredEncoder
    dead_columns: tuple[Text, ...]
    fitted: bool = True  # a private device has no scales before the estimates, so ones stand in for them
    survey: Survey | None = None

    @classmethod
    def of(cls, summary: Summary) -> Self:
        """Return the record that carries this summary."""
        encoder, fitted = summary.encoder, not summary.encoder.missing
        if not fitted:
            encoder = _with_each_column(encoder, (1.0,) * len(encoder.columns))
        return cls(encoder=encoder.stored(), dead_columns=summary.dead_columns, fitted=fitted, survey=summary.survey)

    def summary(self) -> Summary:
        """Return what the record says. Raise ValueError if that is impossible, or too extreme to compute with."""
        encoder = restored(self.encoder, "the summary")
        if not isinstance(encoder, SignalEncoder):
            raise ValueError("needs an encoder of signals")
        TypeAdapter(list[Text]).validate_python([*encoder.columns, *(encoder.steady or ())])
        offsets, scales = encoder.usual()
        if (abs(offsets) > 1e100).any() or not ((scales > 1e-100) & (scales < 1e100)).all():
            raise ValueError("needs offsets and scales of a usual size")
        if self.survey:
            check_survey(self.survey, len(encoder.columns))
        return Summary(encoder if self.fitted else _with_each_column(encoder, ()), self.dead_columns, self.survey)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        self.summary()
        return self


def _with_each_column(encoder: SignalEncoder, values: tuple[float, ...]) -> SignalEncoder:
    fields: dict[str, Any] = dict.fromkeys(encoder.per_column, values)
    return replace(encoder, **fields)


class DeviceInfo(WireRecord):
    """A device describes itself and its data, so that the server can admit it and size the network."""

    kind: Literal["about"] = "about"
    session: Token
    name: Name
    dt_ns: Size
    data_dt_ns: Size | None
    shape: Annotated[tuple[Size, ...], Field(min_length=1, max_length=8)]
    shape_is_least: bool  # the shape was inferred from the events, so the sensor may be larger
    classes: tuple[str, ...]
    samples: Count | None  # for training; 0 on a device that only tests, and None if they are counted only in a sum
    typical_ns: Size | None  # this and the next are None until a private run knows how to make frames
    longest_ns: Size | None
    budget: tuple[NonNegative, Probability] | None  # ε and δ for this run
    signals: SignalSummary | None = None
    units: tuple[Text, ...] | None = None  # of its signals, if its files state any
    tests: bool = True  # whether it has a test set
    validates: bool = True  # whether it holds out samples if the config says so
    key: PublicKey | None = None  # with which it signs its keys for each masked sum
    person: Token | None = None  # in a private run, a digest of the name of the one person that its data are of
    pins: bool = False  # whether it knows its peers' keys

    @property
    def trains(self) -> bool:
        """Whether the device has training samples."""
        return self.samples != 0


class Ready(WireRecord):
    """The reply to a masked task, once the device has done the work. Its tensor has its keys for the sum."""

    kind: Literal["ready"] = "ready"


class Stepped(WireRecord):
    """The reply to a `Step`. Its tensor has the bytes of a reply of `fedta.secure`."""

    kind: Literal["stepped"] = "stepped"
    deviation: Deviation | None = None  # of the noise in a masked answer


class Trained(WireRecord):
    """The unmasked reply to a `Request`. Its tensors are the slots of the device's contribution."""

    model_config = ConfigDict(allow_inf_nan=True)  # so that the server can report a NaN loss as such
    kind: Literal["trained"] = "trained"
    weight: Size
    metrics: dict[Literal["loss", "seconds", "macs", "additions", "energy_joules", "clip_norm"], float]


class Answered(WireRecord):
    """The unmasked reply to `answer`. Its one tensor, `total`, is the noised sum, in integers."""

    kind: Literal["answered"] = "answered"
    deviation: Deviation


class Validated(WireRecord):
    """The unmasked reply to `validate`, with the accuracy on the device's held-out samples."""

    kind: Literal["validated"] = "validated"
    accuracy: Probability
    samples: Count
    loss: NonNegative = 0.0  # the mean cross-entropy
    tally: list[tuple[Count, Count, Count]] = Field(default_factory=list)  # by class, where the classes are weighted


class DeviceScore(WireRecord):
    """A device's results on its test data, which the server pools into its results.json."""

    test_samples: Size
    accuracy: dict[Literal["float", "quantized", "back_to_back"], Probability | None]
    confusion: dict[Literal["float", "quantized"], list[tuple[Count, Count, Size]]]
    lava: tuple[Count, Count] | None  # the samples that ran in Lava, and those that differed
    counts: dict[CountKind, list[LayerCounts]]
    overflows: list[tuple[Literal["synaptic_input", "current", "voltage"], Text]]
    people_by_class: dict[Text, list[tuple[Count, Size, Count]]] = Field(default_factory=dict)
    effective_samples: NonNegative | None = None
    test_in_training: Count | None = None


class Spending(WireRecord):
    """What a device has spent of its privacy budget, and on what."""

    epsilon: NonNegative
    steps: Count
    shares: dict[Text, Probability] | None = None  # of its answers, by purpose
    group: Size | None = None  # the devices with which it shared its noise
    noise_share: Annotated[float, Field(ge=1e-6, le=1)] | None = None  # of that noise's variance, its own
    noise_multiplier: NonNegative | None = None  # of DP-SGD, as are the next two
    sample_rate: Probability | None = None
    clip_norm: NonNegative | None = None


class Finished(WireRecord):
    """The reply to `finish`, once the device has exported its file."""

    kind: Literal["finished"] = "finished"
    score: DeviceScore | None  # None if the device is private, or has no test data
    spending: Spending | None
    temperature: Annotated[float, Field(ge=0.01, le=100)] | None = None  # of the confidence, from its validation data
    training_people: list[Text] = Field(default_factory=list)  # whom no device may test on. A private one names none


class Declined(WireRecord):
    """A device cannot do what was asked. `reason` is worded to follow the device's name in a sentence."""

    kind: Literal["declined"] = "declined"
    reason: Text
    cause: Cause = "fault"


AnyRecord = (
    Hello | Task | Step | Stop | DeviceInfo | Ready | Stepped | Trained | Answered | Validated | Finished | Declined
)
_RECORDS: TypeAdapter[AnyRecord] = TypeAdapter(Annotated[AnyRecord, Field(discriminator="kind")])


class Payload(NamedTuple):
    """The content of one message: a record and its tensors."""

    record: AnyRecord
    tensors: State


class UnreadableError(ValueError):
    """A message cannot be used. The error's text is worded to follow the sender's name in a sentence."""


class RefusalError(InputError):
    """A device rejects a config or a question. The message reveals nothing of the data, so the server is told it."""


def pack(record: AnyRecord, tensors: State | None = None) -> RecordDict:
    """Encode a record and its tensors as the content of a Flower message."""
    header = ConfigRecord({"version": VERSION, "record": record.model_dump_json()})
    content, data = RecordDict({"fedta": header}), save(on_host(tensors)) if tensors else b""
    if len(data) > INLINE_BYTES:  # as one array, since Flower makes a request for each
        content["tensors"] = ArrayRecord({"all": Array("uint8", (len(data),), "safetensors", data)})
    elif data:
        header["tensors"] = data
    return content


def unpack(content: RecordDict) -> Payload:
    """Decode and validate what `pack` made, or raise an `UnreadableError`."""
    try:
        header = content.config_records["fedta"]
        if header["version"] != VERSION:
            raise UnreadableError("has a fedta that speaks another protocol. Install the same release on both sides")
        data = content.array_records["tensors"]["all"].data if "tensors" in content else header.get("tensors")
        tensors = {} if data is None else load(cast(bytes, data))
        return Payload(_RECORDS.validate_json(str(header["record"])), tensors)
    except UnreadableError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError):
        raise UnreadableError("sent a message that cannot be read") from None


Expected = TypeVar("Expected", Ready, Stepped, Trained, Answered, Validated, Finished)


def record_in(kind: type[Expected], reply: Payload) -> Expected:
    """Return a reply's record, or raise an `UnreadableError` if it is of another kind."""
    if not isinstance(reply.record, kind):
        raise UnreadableError("answered another question")
    return reply.record


def flattened(groups: Mapping[Any, State]) -> State:
    """Return groups of tensors as the tensors of one message. `grouped` undoes it."""
    return {name: value for key, group in groups.items() for name, value in prefixed(str(key), group).items()}


def as_tensors(data: bytes) -> State:
    """Return bytes as the tensors of a message or a file. `bytes_in` undoes it."""
    return {"bytes": torch.from_numpy(np.frombuffer(data, np.uint8).copy())} if data else {}


def bytes_in(tensors: State) -> bytes:
    """Return the bytes that these tensors carry, if any."""
    data = tensors.get("bytes")
    return data.numpy().tobytes() if data is not None and data.dtype == torch.uint8 else b""


def misfit(state: State, wanted: State) -> str | None:
    """Describe how `state` differs from `wanted` in names, shapes or types, or return None if it does not."""
    if state.keys() != wanted.keys():
        return "sent the arrays of another network"
    for name, like in wanted.items():
        if (state[name].shape, state[name].dtype) != (like.shape, like.dtype):
            found, right = (f"{list(value.shape)} {value.dtype}".replace("torch.", "") for value in (state[name], like))
            return f"sent the wrong shape: {name} is {found}, not {right}"
    return None
