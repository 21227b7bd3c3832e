"""The encoder "log-mel" in C."""

from fedta.encoders.fixed_point import LOG_PER_DB, level_gain
from fedta.encoders.log_mel import FULL_SCALE_BITS, FULL_SCALE_LOG, LogMelEncoder
from fedta.encoders.scaling import Scaling
from fedta.encoders.spectrum import spectrum_at
from fedta.targets.c.encoder import RUNTIME, Device, EncoderPart, render
from fedta.targets.c.spectra import Hops, check_frames, logs, transforms_part
from fedta_export.c import Field, Part
from fedta_hardware import InputError

SCALING = Scaling((FULL_SCALE_BITS,), (0,))  # it clips at 64 times full scale, far beyond what a stream accepts


def part(encoder: LogMelEncoder, device: Device) -> EncoderPart:
    """Return the C that turns a sound into the levels of its bands, sample by sample."""
    if not encoder.integer:
        raise InputError(
            "this network's audio front end computes in floats, as that of fedta 1.1.0 does, and C has only the one in "
            "whole numbers. Get that with: fedta run CONFIG --from RUN --set data.integer_audio=true"
        )
    rate_hz = round(device.rate_hz or 0)
    if rate_hz != device.rate_hz:
        raise InputError(f"audio needs a whole number as its sample rate, and not {device.rate_hz} Hz")
    spectrum = spectrum_at(encoder.analysis, rate_hz)
    check_frames(encoder.kind, spectrum, rate_hz)
    (transform,) = spectrum.transforms
    hops, (period_ns, rest) = Hops.of(device, encoder.hop_ns), divmod(10**9, rate_hz)
    fields = [
        Field("enc_ring", "int32_t", transform.window.length, "the last samples"),
        Field("enc_head", "int32_t"),
    ]
    if rest:
        fields.append(Field("enc_rest", "int32_t", comment="of the next sample's time, in nanoseconds times the rate"))
    # C leaves the gain of the FFT in its log powers, so their references have it too.
    full_scale, gain_control = FULL_SCALE_LOG + transform.log_gain, None
    if encoder.gain_control:
        fall, rise, margin, quietest = encoder.gain_logs
        gain_control = fall, rise, margin, quietest + full_scale
        fields.append(Field("enc_gain", "int32_t", 2, "the sound's peak and its background"))
    code = render(
        "log_mel.c.j2",
        name=device.name,
        hops=hops,
        transforms=spectrum.transforms,
        logs=logs(0, level_gain(encoder.level_db)),
        size=transform.window.length,
        rate_hz=rate_hz,
        period_ns=period_ns,
        rest=rest,
        bands=encoder.bands,
        full_scale=full_scale,
        floor=round(encoder.floor_db * LOG_PER_DB),
        gain_control=gain_control,
    )
    own = Part(tuple(fields), code=code, headers=(RUNTIME / "fedta_log_mel.h",))
    return EncoderPart(hops.part + transforms_part(device.name, [transform], encoder.bands) + own, scaling=SCALING)
