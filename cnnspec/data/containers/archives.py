"""Zip and tar archives."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from cnnspec.data.containers.unpacking import Unpacker, unpacked
from cnnspec.errors import DataError
from cnnspec.file_kinds import foreign_kind
from cnnspec.text import printable

_UTF_8, _ENCRYPTED = 0x800, 0x1


def is_archive(name: str) -> bool:
    return name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"))


def unpacked_archive(path: Path) -> Path:
    return unpacked([path], partial(_unpack, path))


def _unpack(path: Path, into: Unpacker) -> None:
    try:
        (_unzip if path.suffix.lower() == ".zip" else _untar)(path, into)
    except NotImplementedError as error:
        raise DataError(f"{path} cannot be unpacked here ({error}); unpack it, and pass the folder") from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError):
        kind = foreign_kind(path) or ("damaged or cut short", "download it again")
        raise DataError(f"{path} is {kind[0]}; {kind[1]}") from None


def _link_error(path: Path, name: str) -> DataError:
    return DataError(
        f"{path} holds a link, {printable(name)}, which is never followed; unpack it, and pass the folder"
    )


def _unzip(path: Path, into: Unpacker) -> None:
    with zipfile.ZipFile(path) as archive:
        members = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
        into.require_room(sum(each.file_size for each in members), len(members))
        for member in members:
            if member.flag_bits & _ENCRYPTED:
                raise DataError(f"{path} needs a password; unpack it, and pass the folder")
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _link_error(path, member.filename)
            name = member.filename
            with suppress(UnicodeError):  # A Mac writes UTF-8 without saying so.
                name = name if member.flag_bits & _UTF_8 else name.encode("cp437").decode()
            with archive.open(member) as content:
                into.write(name, content, member.file_size)


def _untar(path: Path, into: Unpacker) -> None:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.issym():
                raise _link_error(path, member.name)
            try:
                own = archive.getmember(member.linkname) if member.islnk() else member
            except KeyError:
                raise _link_error(path, member.name) from None
            if own.isfile() and (content := archive.extractfile(own)):
                into.write(member.name, content, own.size)
