"""What is checked before and after a download. Nothing here uses the network."""

import io
import sys
import tarfile

import pytest

from fedta import InputError
from fedta.data import Reading
from fedta.data.public.download import find_or_download, from_urls
from fedta.data.sources import open_source


def archive_of(path, *names):
    with tarfile.open(path, "w:gz") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, ".."
        archive.addfile(link)
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"data"))
    return path


def download(archive, root):
    return find_or_download(root, "Set", lambda _: False, lambda *place: from_urls([archive.as_uri()], *place))


def test_only_plain_files_are_unpacked(tmp_path):
    (tmp_path / "root/Set").mkdir(parents=True)
    folder = download(archive_of(tmp_path / "a.tar.gz", "part/one", "link/two"), tmp_path / "root")
    assert (folder / "part/one").read_bytes() == (folder / "link/two").read_bytes() == b"data"
    assert not (folder / "link").is_symlink()


def test_an_archive_stays_in_its_folder(tmp_path):
    for name in ("../../../outside", str(tmp_path / "outside")):
        with pytest.raises(InputError, match="outside its folder"):
            download(archive_of(tmp_path / "a.tar.gz", name), tmp_path / "root")
        assert not (tmp_path / "outside").exists() and not list((tmp_path / "root").iterdir())


@pytest.mark.parametrize("kept", [0, 20, 100])
def test_a_damaged_archive_is_named(tmp_path, kept):
    archive = archive_of(tmp_path / "a.tar.gz", *map(str, range(50)))
    archive.write_bytes(archive.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.tar\.gz is damaged"):
        download(archive, tmp_path / "root")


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
        open_source(f"tonic:{name}", tmp_path, Reading(10**6))
