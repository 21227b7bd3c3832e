import re
import runpy
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from fedta import InputError
from fedta.config import Config, load_config
from fedta.config.load import PRESETS, flatten, known_keys, parse_overrides
from fedta.config.render import render_config, render_template
from fedta.runs.migrate import stored_config
from fedta.support.units import format_duration, parse_duration


@given(st.integers(0, 10**15))
def test_durations_are_written_exactly(nanoseconds):
    assert parse_duration(format_duration(nanoseconds)) == nanoseconds


@pytest.mark.parametrize("text", ["2.5ms", "2500 us", "2500µs", ".0025s", "2.5 MS"])
def test_durations_as_people_write_them(text):
    assert parse_duration(text) == 2_500_000


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_a_printed_preset_reads_back(tmp_path, preset):
    config = load_config(preset)
    for text in (render_config(config), render_template(config), render_template(config, every_key=True)):
        (tmp_path / "a.toml").write_text(text, encoding="utf-8")
        assert load_config(tmp_path / "a.toml") == config


@pytest.mark.parametrize("options", [(), ("--all",)])
@pytest.mark.parametrize(
    "edit", [{"data.source": "audio"}, {"privacy.epsilon": 3}, {"model.neuron": "lif"}, {"training.sparsity": 0.5}]
)
def test_the_defaults_of_a_printed_preset_follow_an_edit(fedta, tmp_path, options, edit):
    (tmp_path / "a.toml").write_text(fedta("init", "demo", *options).stdout, encoding="utf-8")
    assert load_config(tmp_path / "a.toml", edit) == load_config("demo", edit)


def test_init_prints_the_common_keys_and_those_that_are_set(fedta):
    def keys(*arguments):
        return re.findall(r"(?m)^(?:# )?(\w+) =", fedta("init", *arguments).stdout)

    demo, activity, every = keys("demo"), keys("activity"), keys("demo", "--all")
    assert 20 <= len(demo) < len(activity) <= 28 and "columns" in {*activity} - {*demo}
    assert {*keys("demo", "--set", "training.beta2=0.9")} - {*demo} == {"beta2"}
    users = {key.split(".")[1] for key in known_keys(Config) if key.count(".") == 1}
    assert users - {*every} == {"validation_from", "isolate_samples"}


@pytest.mark.parametrize(
    "settings",
    [{"augment.noise_hz": 1}, {"data.shape": [2, 3]}, {"clients": [{"name": "a", "path": "a.npz", "dt": "10ms"}]}],
)
def test_a_setting_for_events_does_not_switch_the_encoder(settings):
    with pytest.raises(InputError, match=r'set data\.encoder = "delta"'):
        load_config({"data": {"source": "signals"}}, settings)
    as_then = {"training": {"class_weights": {}}, "model": {"receptive_field": 1, "channel_delay": "0ms"}}
    config = load_config({"data": {"source": "signals", "encoder": "delta"}} | as_then, settings)
    stored = config.model_dump(exclude_none=True, exclude={"data": {"encoder"}})  # as release 1.1.0 did
    assert stored_config(stored, "a run") == config


def test_a_runs_config_has_every_default():
    config = load_config("demo").for_duration(10**9)
    written = flatten(tomllib.loads(render_config(config)))
    assert (written["model.time_constant"], written["model.max_delay"]) == ("40ms", "240ms")
    assert (written["federation.server_resolution"], written["federation.adaptation"]) == (2, "delta")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('[data]\r\npath = "é.npz"\r\n'.encode(encoding))
    assert load_config(tmp_path / "a.toml").data.path == str(tmp_path / "é.npz")


def test_overrides_are_toml_or_bare_words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config("demo", parse_overrides(["model.hidden=[3, 4]", "data.dt=5ms", "data.path=a b.npz"]))
    assert (config.model.hidden, config.data.dt, config.data.path) == ([3, 4], 5_000_000, str(tmp_path / "a b.npz"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.hiden=[4]", r"unknown key model\.hiden \(did you mean model\.hidden"),
        ("rounds=4", r"did you mean federation\.rounds"),
        ("federation.rounds=0", r"federation\.rounds is 0"),
        ("federation.rounds=true", r"federation\.rounds is True"),
        ("federation.resolutions=[]", r"federation\.resolutions"),
        ("federation.resolutions=[1, -2]", "greater than 0"),
        ("training.learning_rate=nan", "finite"),
        ("data.dt=10", "unit"),
        ("data.dt=0ms", "longer than zero"),
        ("model.neuron=relu", "one of .*loihi"),
        ("model.max_delay=630ms", "at most 620ms"),
        ("federation.adapt_when=end", "clients of one resolution"),
        ("federation.shard_sizes=[1, 2]", "2 entries for 3 clients"),
        ("data.validation_from=share", "only for runs that began before"),
        ("privacy={epsilon = 3, isolate_samples = false}", "only for runs that began before"),
        ("model=3", "must be a section"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        load_config("demo", parse_overrides([setting]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("path = “a.npz”", "straight quotes"),
        (r'path = "C:\Users\me"', "single quotes"),
        ("validation = 0,1", "decimal point"),
        ("dt = 10ms", "needs quotes"),
        ('dt = "1,000 ms"', "must be a duration"),
        ('time_unit = "h"', "time_unit is 'h'"),
        ('duration = "1h"', "limit of 50,000 steps"),
        ('[[clients]]\nname = "a"\ndt = "1ms"\npth = "a"', "did you mean clients.path"),
    ],
)
def test_a_usual_slip_gets_its_hint(tmp_path, line, message):
    (tmp_path / "a.toml").write_text(f"[data]\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "a.toml")


def test_units_as_people_write_them():
    data = load_config("demo", {"data.dt": " 2,5 Milliseconds", "data.time_unit": "µs", "data.source": "SHD"}).data
    assert (data.dt, data.time_unit, data.source) == (2_500_000, "us", "shd")


VALUES = st.recursive(
    st.sampled_from([0, 1, -1, 2**70, 0.5, 1e-300, 1e300, True, "", "1ms", "1ns", "9999h", "~x", "\0", "signals"])
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "dt", "path", "pool"]), inner),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(known_keys(Config)), VALUES, max_size=2))
def test_any_settings_are_refused_or_can_be_written_back(overrides):
    try:
        config = load_config("demo", overrides)
    except InputError:
        return
    assert Config.model_validate(tomllib.loads(render_config(config))).model_dump() == config.model_dump()


def test_the_reference_is_the_schemas():
    script = runpy.run_path(Path(__file__).parents[2] / "docs/write_config_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"
