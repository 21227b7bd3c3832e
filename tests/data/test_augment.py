import pytest
import torch

from fedta.config.load import load_config
from fedta.config.specs import training_spec
from fedta.data.augment import augment
from fedta.data.batches import Batch

MS = 10**6
OFF = {"time_mask": "0ms", "channel_mask": 0.0, "channel_jitter": 0.0}
OFF |= {"time_stretch": 0.0, "channel_stretch": 0.0, "gain": 0.0, "channel_gain": 0.0}
ALL = {"time_mask": "60ms", "channel_mask": 0.3, "cutmix": 0.8, "cutmix_length": "90ms", "time_jitter": "9ms"}
ALL |= {"channel_jitter": 0.2, "drop_time": "20ms", "drop_channels": 0.1, "noise_hz": 3.0}
ALL |= {"time_stretch": 0.5, "channel_stretch": 0.3, "gain": 0.2, "channel_gain": 0.3}


def augmented(counts, dt_ms=10, shape=None, lengths=None, **settings):
    torch.manual_seed(0)
    lengths = torch.full((len(counts),), counts.shape[1]) if lengths is None else lengths
    spec = training_spec(load_config({"augment": OFF | settings}).for_duration(10**9)).augment
    return augment(Batch(counts, lengths, lengths), spec, shape or counts.shape[2:], dt_ms * MS)


@pytest.mark.parametrize("shape", [(23,), (2, 7, 11)])
def test_dense_and_sparse_agree_and_padding_stays_empty(shape):
    torch.manual_seed(1)
    lengths = torch.tensor([20, 3, 1, 17, 12, 20])
    padding = torch.arange(20) >= lengths[:, None]
    counts = torch.poisson(torch.full((6, 20, *shape), 0.4)).flatten(2) * ~padding[..., None]
    dense, sparse = (augmented(given, 10, shape, lengths, **ALL) for given in (counts.clone(), counts.to_sparse()))
    assert sparse.counts.is_sparse
    torch.testing.assert_close(sparse.counts.to_dense(), dense.counts)
    torch.testing.assert_close(sparse.borrowed_share, dense.borrowed_share)
    assert not dense.counts[padding].any() and not torch.equal(dense.counts, counts)
    assert torch.equal(augmented(counts, 10, shape, lengths).counts, counts)


@pytest.mark.parametrize("dt_ms", [10, 40])
def test_lengths_mean_the_same_at_every_resolution(dt_ms):
    ones = torch.ones(4000, 400 // dt_ms, 10)

    def lost_ms(**settings):
        return float((1 - augmented(ones, dt_ms, **settings).counts).mean() * 400)

    assert lost_ms(time_mask="60ms") == pytest.approx(30, rel=0.05)
    assert lost_ms(drop_time="25ms", drop_chance=1.0) == pytest.approx(25, rel=0.05)
    assert lost_ms(drop_time="25ms") == pytest.approx(12.5, rel=0.08)
    share = augmented(ones, dt_ms, cutmix=0.5, cutmix_length="200ms").borrowed_share
    assert float(share.mean()) * 400 == pytest.approx(50, rel=0.06)
    assert float(augmented(0 * ones, dt_ms, noise_hz=3.0).counts.sum(1).mean()) == pytest.approx(1.2, rel=0.01)

    middle = torch.zeros_like(ones)
    middle[:, 200 // dt_ms] = 1
    moved = augmented(middle, dt_ms, time_jitter="15ms").counts[..., 0]
    assert (moved.sum(1) == 1).all()
    distance_ms = (moved.argmax(1) * dt_ms - 200.0).abs().mean()
    assert float(distance_ms) == pytest.approx(15 * (2 / torch.pi) ** 0.5, rel=0.06)


def test_cutmix_mixes_the_label_by_the_share_of_events():
    counts = torch.stack([torch.full((10, 1), 1.0), torch.full((10, 1), 3.0)] * 20)
    mixed, share = augmented(counts, cutmix=1.0, cutmix_length="80ms")
    assert share.max() > 0.5
    torch.testing.assert_close(share, (mixed * (mixed != counts)).sum((1, 2)) / mixed.sum((1, 2)))


def test_an_image_moves_along_both_axes_and_never_wraps():
    image = torch.zeros(500, 1, 2, 10, 20)
    image[:, 0, 1, 5, 19] = 1
    moved = augmented(image.flatten(2), shape=(2, 10, 20), channel_jitter=0.1).counts.view(500, 2, 10, 20)
    assert moved.sum(0).nonzero().tolist() == [[1, y, x] for y in (4, 5, 6) for x in (17, 18, 19)]


@pytest.mark.parametrize("shape", [(60,), (2, 20, 30)])
def test_blocks_of_channels(shape):
    ones = torch.ones(2000, 1, *shape).flatten(2)
    assert 1 - augmented(ones, shape=shape, channel_mask=0.3).counts.mean() == pytest.approx(0.15, rel=0.05)
    dropped = 1 - augmented(ones, shape=shape, drop_channels=0.25, drop_chance=1.0).counts
    assert (dropped.mean(2) == 0.25).all()
    assert (dropped.view(2000, -1, shape[-1]).diff().abs().sum(2) <= 2).all()


def test_stretching_keeps_the_rate_and_spans_its_range():
    burst = torch.zeros(500, 200, 200)
    burst[:, :100, 50:150] = 1
    for setting, axis in (("time_stretch", 2), ("channel_stretch", 1)):
        counts = augmented(burst, **{setting: 0.3}).counts
        extents = counts.amax(axis).sum(1) / 100
        assert counts.unique().tolist() == [0, 1]
        assert [float(end) for end in extents.log().aminmax()] == pytest.approx([-0.3, 0.3], abs=0.02)


def test_gains_span_their_range():
    whole, smooth = (augmented(torch.ones(500, 1, 51), **{key: 0.4}).counts[:, 0] for key in ("gain", "channel_gain"))
    assert not whole.diff().any() and 0 < smooth.diff().abs().max() < 0.1
    for gains in (whole, smooth):
        assert [float(end) for end in gains.log().aminmax()] == pytest.approx([-0.4, 0.4], abs=0.01)
