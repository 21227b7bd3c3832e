"""Downloads of public data sets, from stand-in files on a local server."""

import hashlib
import io
import shutil
import sys
import tarfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from zipfile import ZipFile

import pytest

from fedta import InputError
from fedta.data import Reading
from fedta.data.public import cifar10, cifar10_dvs, dvs_gesture, nmnist, shd
from fedta.data.public.download import Download, find_or_download
from fedta.data.sources import open_source

READING = Reading(10**6)


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, and breaks off halfway through a file whose name starts with `cut`."""

    def copyfile(self, source, target):
        content = source.read()
        target.write(content[: len(content) // 2] if self.path.startswith("/cut") else content)


@pytest.fixture
def publish(tmp_path_factory, monkeypatch):
    """Return a function that puts a file on the server, and gives its `Download`."""
    folder = tmp_path_factory.mktemp("served")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def put(name, content):
        (folder / name).write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return Download(name, url, f"md5:{hashlib.md5(content).hexdigest()}")

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield put
        server.shutdown()


def tar_of(*names, content=b"data", link_to="part"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, link_to
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def fetch(root, *downloads):
    return find_or_download(root, "Set", lambda _: False, downloads)


def test_an_archive_is_unpacked(tmp_path, publish):
    (tmp_path / "Set").mkdir()
    folder = fetch(tmp_path, publish("a.tar.gz", tar_of("part/one", "link/two")))
    assert (folder / "part/one").read_bytes() == (folder / "link/two").read_bytes() == b"data"


def test_an_archive_stays_in_its_folder(tmp_path, publish):
    for archive in (tar_of("../../../outside"), tar_of("link/outside", link_to="../../..")):
        with pytest.raises(InputError, match="outside the destination"):
            fetch(tmp_path / "root", publish("a.tar.gz", archive))
        assert not (tmp_path / "outside").exists() and not list((tmp_path / "root").iterdir())
    folder = fetch(tmp_path / "root", publish("a.tar.gz", tar_of(str(tmp_path / "absolute"))))
    assert [folder in path.parents for path in tmp_path.rglob("absolute")] == [True]
    shutil.rmtree(folder)
    folder = fetch(tmp_path / "root", publish("a.zip", zip_of({"../../../outside": b"data"})))
    assert list(tmp_path.rglob("outside")) == [folder / "outside"]


@pytest.mark.parametrize("kept", [0, 20, 100])
def test_a_damaged_archive_is_named(tmp_path, publish, kept):
    for name, content in (("a.tar.gz", tar_of(*map(str, range(50)))), ("a.zip", zip_of({"one": bytes(200)}))):
        with pytest.raises(InputError, match=f"{name} is damaged"):
            fetch(tmp_path, publish(name, content[:kept]))


def test_a_download_is_whole_or_absent(tmp_path, monkeypatch, publish):
    good = publish("cifar.tar.gz", tar_of("cifar-10-batches-bin/test_batch.bin", content=bytes(3073)))
    other = publish("other", b"data")
    for bad, cause in (
        (other._replace(url=f"{other.url}-missing"), "404"),
        (other._replace(checksum=good.checksum), "does not match"),
        (publish("cut", bytes(1000)), "IncompleteRead|does not match"),
    ):
        monkeypatch.setattr(cifar10, "DOWNLOADS", [good, bad])
        with pytest.raises(InputError, match=f"could not be downloaded .*({cause})"):
            open_source("cifar10", tmp_path, READING)
        assert not list(tmp_path.iterdir())
    monkeypatch.setattr(cifar10, "DOWNLOADS", [good])
    assert len(open_source("cifar10", tmp_path, READING).test) == 1


def test_a_download_into_the_cache_is_found_again_and_by_tonic(real_data, tmp_path, monkeypatch, publish):
    files = sorted((real_data("shd-layout-200.tar.xz") / "SHD").glob("*.h5"))
    monkeypatch.setenv("FEDTA_CACHE", str(tmp_path))
    monkeypatch.setattr(shd, "DOWNLOADS", [publish(f"{f.name}.zip", zip_of({f.name: f.read_bytes()})) for f in files])
    assert len(open_source("shd", None, READING).train) == 160
    monkeypatch.setattr(shd, "DOWNLOADS", [])
    assert open_source("shd", None, READING).name == str(tmp_path / "datasets/SHD")
    tonic = pytest.importorskip("tonic")
    monkeypatch.setattr(tonic.dataset.Dataset, "download", lambda _: pytest.fail("it began to download"))
    assert len(tonic.datasets.SHD(str(tmp_path / "datasets"))) == 160


def test_archives_within_an_archive_are_unpacked(tmp_path, monkeypatch, publish):
    inner = {f"{name}.zip": zip_of({f"{name}/{n}.aedat4": b"" for n in (0, 1)}) for name in cifar10.CLASSES}
    download = publish("all.zip", zip_of(inner))._replace(inner_archives=cifar10_dvs.DOWNLOADS[0].inner_archives)
    monkeypatch.setattr(cifar10_dvs, "DOWNLOADS", [download])
    assert open_source("cifar10-dvs", tmp_path, READING).test.labels.tolist() == list(range(10))
    assert [file.name for file in tmp_path.rglob("*.zip")] == ["all.zip"]


def test_names_addresses_and_checksums_are_tonics():
    sets = pytest.importorskip("tonic.datasets")
    heidelberg, whole = sets.SHD, sets.CIFAR10DVS
    for split, name in enumerate(("train", "test")):
        for module in (nmnist, dvs_gesture):
            file, url, md5 = (
                getattr(getattr(sets, module.NAME), f"{name}_{key}") for key in ("filename", "url", "md5")
            )
            assert module.DOWNLOADS[split] == Download(file, url, f"md5:{md5}")
        file, md5 = (getattr(heidelberg, f"{name}_{key}") for key in ("zip", "md5"))
        assert shd.DOWNLOADS[split] == Download(file, heidelberg.base_url + file, f"md5:{md5}")
    assert cifar10_dvs.DOWNLOADS[0] == (whole.filename, whole.url, f"md5:{whole.file_md5}", tuple(whole.data_filename))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("CIFAR10DVS", 'pip install aedat. Or use source = "cifar10-dvs"'),
        ("EBSSA", "pip install gdown"),
        ("DVSLip", "cannot download DVSLip"),
    ],
)
def test_what_tonic_lacks_is_named_before_the_download(tmp_path, monkeypatch, name, words):
    tonic = pytest.importorskip("tonic")
    for package in ("aedat", "gdown"):
        monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(tonic.dataset.Dataset, "download", lambda _: pytest.fail("it began to download"))
    with pytest.raises(InputError, match=words):
        open_source(f"tonic:{name}", tmp_path, READING)
