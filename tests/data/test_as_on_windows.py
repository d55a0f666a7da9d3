"""Reading data where open files cannot be replaced or removed, and where paths have backslashes."""

import errno
import ntpath
import os
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest

from cnnspec.data.images import cache
from cnnspec.data.storage import cache_folder, forget_unused
from tests.data.files import contents, loaded, noise, said, write_folders, write_image


@pytest.fixture
def open_files_are_locked(monkeypatch):
    def refusing(change):
        def changed(*paths, **options):
            held = {file.path for file in psutil.Process().open_files()}
            if any(os.path.realpath(path) in held and Path(path).suffix != ".lock" for path in paths):
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return change(*paths, **options)

        return changed

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


def test_the_cache_is_renewed_while_an_earlier_run_reads_it(tmp_path, open_files_are_locked):
    write_folders(tmp_path, "cat dog")
    before = loaded(tmp_path)
    for number in range(11):
        write_image(tmp_path / "cat/0.png", noise(number))
        assert (contents(loaded(tmp_path))["cat/0.png"][1] == noise(number)).all()
    assert (contents(before)["cat/0.png"][1] == noise(tmp_path / "cat/0.png")).all()
    before.train.stored.rows.close()
    loaded(tmp_path, progress=lambda *_: pytest.fail("it decoded again"))
    assert len(list(cache_folder().glob("*.pixels"))) == 1


def test_an_old_cache_file_is_removed_only_once_it_is_closed(tmp_path, open_files_are_locked):
    dataset = loaded(write_folders(tmp_path, "cat dog"))
    (path,) = cache_folder().glob("*.pixels")
    os.utime(path, (0, 0))
    forget_unused(cache_folder())
    assert path.exists()
    dataset.train.stored.rows.close()
    forget_unused(cache_folder())
    assert not path.exists()


def test_a_table_names_images_as_the_listing_does(tmp_path, monkeypatch):
    write_folders(tmp_path, "images", count=8)
    rows = [f"images\\{number}.png,{'ab'[number % 2]}" for number in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    plain = Path.relative_to
    monkeypatch.setattr(Path, "relative_to", lambda path, root: PureWindowsPath(plain(path, root)))
    dataset = loaded(tmp_path)
    assert contents(dataset)["images/3.png"][0] == "b" and "Left out" not in said(dataset)


def test_a_file_on_another_drive_is_watched_for_changes(monkeypatch):
    looked_at, status = [], Path(__file__).stat()
    windows = SimpleNamespace(path=ntpath, stat=lambda path: looked_at.append(path) or status)
    monkeypatch.setattr(cache, "os", windows)
    assert cache._stamp(PureWindowsPath("C:/data"), "D:/scans/a.png")
    assert looked_at == ["D:/scans/a.png"]
