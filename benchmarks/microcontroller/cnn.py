"""The rival CNN: three convolutions with batch norm, a mean over time and a readout, quantized to 8 bits for cnn.c."""

import numpy as np
import torch
from torch import nn
from watch import COLUMNS, Watch

SOURCE, FLAGS = "cnn.c", []
SIZES = [4, 8, 16, 32]  # the channels of the first layer. The others have twice as many
EPOCHS, BATCH = 40, 32  # as for our network
LEVELS = 24  # of the input, for one deviation


def _inputs(watch: Watch, windows: np.ndarray) -> torch.Tensor:
    """Return [window, column, step]. A step is the mean of two rows, as for our network."""
    steps = ((windows[:, ::2] + windows[:, 1::2]) / 2 - watch.offsets) / watch.scales
    return torch.from_numpy(steps).clamp(-127 / LEVELS, 127 / LEVELS).transpose(1, 2)


def _block(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


def train(watch: Watch, windows: np.ndarray, labels: np.ndarray, width: int, seed: int) -> str:
    """Return the text of model.h."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    blocks = nn.Sequential(
        _block(COLUMNS, width, 6, 2), _block(width, 2 * width, 4, 2), _block(2 * width, 2 * width, 3, 1)
    )
    readout, batches = nn.Linear(2 * width, watch.classes), len(labels) // BATCH
    optimizer = torch.optim.AdamW([*blocks.parameters(), *readout.parameters()], weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * batches)
    torch.backends.mkldnn.enabled = False  # which is slower for so small a network
    for _ in range(EPOCHS):
        inputs, targets = _inputs(watch, watch.rotated(windows, random)), torch.from_numpy(labels)
        for batch in torch.randperm(len(labels))[: batches * BATCH].view(batches, BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(readout(blocks(inputs[batch]).mean(2)), targets[batch]).backward()
            optimizer.step()
            schedule.step()
    return f"#define WIDTH {width}\n" + _quantized(watch, blocks.eval(), readout, inputs)


@torch.no_grad()
def _quantized(watch: Watch, blocks: nn.Sequential, readout: nn.Linear, inputs: torch.Tensor) -> str:
    """Weights have a scale for each channel, and activations one for each layer, which is found on `inputs`."""
    gains = 16 * LEVELS / watch.scales  # cnn.c adds two rows, and divides by 32
    tables = [
        f"static const float input_gains[] = {{{', '.join(f'{gain:.6f}f' for gain in gains)}}};",
        _table("int32_t", "input_offsets", gains * watch.offsets),
    ]
    unit = 1 / LEVELS
    for number, block in enumerate(blocks):
        conv, inputs = nn.utils.fuse_conv_bn_eval(block[0], block[1]), block(inputs)
        scales, next_unit = conv.weight.abs().amax((1, 2)) / 127, float(np.quantile(inputs, 0.9999)) / 127
        tables += [
            _table("int8_t", f"weights_{number}", (conv.weight / scales[:, None, None]).transpose(1, 2)),
            _table("int32_t", f"biases_{number}", (conv.bias + next_unit / 2) / (scales * unit)),  # so it rounds
            _table("int32_t", f"gains_{number}", scales * unit / next_unit * 2**16),
        ]
        unit = next_unit
    scale = readout.weight.abs().max() / 127
    tables.append(_table("int8_t", "readout", (readout.weight / scale).T))
    tables.append(_table("int32_t", "readout_biases", readout.bias * inputs.shape[2] / (scale * unit)))
    return "\n".join(tables) + "\n"


def _table(kind: str, name: str, values: np.ndarray | torch.Tensor) -> str:
    whole = np.rint(np.asarray(values)).astype(int).ravel()
    return f"static const {kind} {name}[] = {{{', '.join(map(str, whole))}}};"
