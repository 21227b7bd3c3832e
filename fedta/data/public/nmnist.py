"""The `nmnist` source: N-MNIST (Orchard et al. 2015), in its own binary files."""

from pathlib import Path

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.public.camera import camera_recordings
from fedta.data.public.download import Download
from fedta.readers.nmnist import decode

NAME = "NMNIST"
SHAPE = (2, 34, 34)
SPLITS = ("Train", "Test")
CLASSES = tuple("0123456789")
URL = "https://data.mendeley.com/public-files/datasets/468j46mzdv/files/{}/file_downloaded"
DOWNLOADS = (  # as in Tonic 1.7
    Download("train.zip", URL.format("39c25547-014b-4137-a934-9d29fa53c7a0"), "md5:20959b8e626244a1b502305a9e6e2031"),
    Download("test.zip", URL.format("05a4d654-7e03-4c15-bdfa-9bb2bcbea494"), "md5:69ca8762b2fe404d9b9bad1103e97832"),
)


def holds_data(folder: Path) -> bool:
    """Tell whether the folder holds recordings under Train/ or Test/."""
    return any(_files(folder / split) for split in SPLITS)


def load(folder: Path, reading: Reading) -> Dataset:
    """Open N-MNIST."""
    train, test = (camera_recordings(_files(folder / split), decode, SHAPE) for split in SPLITS)
    return Dataset(str(folder), SHAPE, CLASSES, train, test)


def _files(split: Path) -> list[tuple[Path, int]]:
    return [(file, label) for label, name in enumerate(CLASSES) for file in split.glob(f"{name}/[!.]*.bin")]
