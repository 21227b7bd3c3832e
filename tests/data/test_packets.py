"""Rows that are stamped when their packet arrives get the times at which they were measured."""

import numpy as np
import pytest

from fedta import InputError
from fedta.data import Reading
from fedta.data.sources import open_path
from fedta.encoders.value import ValueEncoder
from fedta.readers.packets import Packets

MS, ROWS = 10**6, 3000
TRUE = np.arange(ROWS) * 10 * MS


def stamps(sizes, spacing_ms=0.0, jitter_ms=0.0, seed=0):
    """Return the stamps of rows at 100 Hz, in packets that have one of these sizes, and each row's packet."""
    rng = np.random.default_rng(seed)
    packets = np.repeat(np.arange(ROWS), rng.choice(sizes, ROWS))[:ROWS]
    first, last = np.searchsorted(packets, packets), np.searchsorted(packets, packets, side="right") - 1
    arrivals = TRUE[last] + (rng.uniform(0, jitter_ms, ROWS)[packets] + spacing_ms * (np.arange(ROWS) - first)) * MS
    return np.maximum.accumulate(arrivals - arrivals[0]).astype(np.int64), packets


def spread(stamps_ns, edges=()):
    packets = Packets()
    return np.concatenate([*map(packets.push, np.split(stamps_ns, edges)), packets.push(stamps_ns[:0], last=True)])


@pytest.mark.parametrize(
    ("sizes", "spacing_ms", "jitter_ms", "error_ms"),
    [
        ([2], 0, 0, 0),
        ([10], 0, 0, 0),
        ([30], 0.2, 0, 0),
        ([100], 0, 0, 0),
        (range(3, 18), 0.2, 0, 0),
        ([10], 0.2, 40, 12),
    ],
)
@pytest.mark.parametrize("lost", [False, True])
def test_packets_are_spread_in_any_pieces(sizes, spacing_ms, jitter_ms, error_ms, lost):
    arrivals, packets = stamps(sizes, spacing_ms, jitter_ms)
    kept = ~np.isin(packets, [8, 20, 21, 22]) | (not lost)
    found = spread(arrivals[kept])
    errors = (found - TRUE[kept]).reshape(-1)[: kept.sum() // 50 * 50].reshape(-1, 50)
    assert np.quantile(np.ptp(errors, axis=1), 0.9) <= (error_ms + 0.01) * MS  # within any half second
    assert found[0] == 0 and abs(found[-1] - TRUE[-1]) <= (jitter_ms + 0.01) * MS
    np.testing.assert_array_equal(spread(arrivals[kept], np.arange(1, kept.sum(), 7)), found)


def test_a_short_recording_needs_only_three_packets():
    np.testing.assert_array_equal(spread(stamps([30], 0.2)[0][:90]), TRUE[:90])


def test_a_logger_may_begin_to_send_packets_later():
    arrivals = np.r_[TRUE[:1000], stamps([10])[0][1000:] + 90 * MS]
    found = spread(arrivals, np.arange(1, ROWS, 13))
    assert (found[:1000] == TRUE[:1000]).all() and np.abs(np.diff(found[1500:]) / (10 * MS) - 1).max() < 0.02
    np.testing.assert_array_equal(spread(arrivals), found)


@pytest.mark.parametrize(
    "times_ns",
    [
        np.random.default_rng(0).exponential(10 * MS, ROWS).cumsum().astype(np.int64),
        np.where(np.arange(ROWS) % 20 < 6, TRUE // (200 * MS) * 200 * MS + 50 * MS, TRUE),  # a busy phone
        TRUE + np.arange(ROWS) // 25 * 750 * MS,  # a sensor that measures for a quarter of each second
        TRUE // (20 * MS) * 10 * MS + np.arange(ROWS) % 2 * MS // 10,  # two sensors, with a row each
    ],
)
def test_other_uneven_clocks_are_left_as_they_are(times_ns):
    np.testing.assert_array_equal(spread(times_ns), times_ns)


def frames(path, times_ns, values, more=""):
    names = np.resize(more.split() or [""], len(values))
    path.write_text(
        "t_ms,a,name\n" + "".join(f"{t / MS},{x:.3f},{n}\n" for t, x, n in zip(times_ns, values, names, strict=True))
    )
    return open_path(path, Reading(20 * MS, encoder=ValueEncoder(("a",), (0,), (0.5,)))).test.frames(20 * MS).sample(0)


@pytest.mark.parametrize("spacing_ms", [0, 0.2])
def test_a_file_in_packets_gives_the_frames_of_an_even_clock(tmp_path, spacing_ms):
    values, path = np.sin(2 * np.pi * 7 * TRUE / 1e9), tmp_path / "a.csv"
    np.testing.assert_array_equal(frames(path, stamps([10], spacing_ms)[0], values), frames(path, TRUE, values))


@pytest.mark.parametrize(("names", "apart"), [("acc gyro mag", 0), ("", 5)])
def test_sensors_that_share_a_time_are_no_packet(tmp_path, names, apart):
    values = np.sin(TRUE / 1e9) + apart * (np.arange(ROWS) % 3)
    with pytest.raises(InputError, match="has acc, gyro, mag" if names else "several sensors"):
        frames(tmp_path / "a.csv", stamps([3])[0], values, names)
