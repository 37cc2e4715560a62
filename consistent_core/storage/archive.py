"""Arrays and JSON in one versioned file, read without pickle. It knows no model.

The file is an uncompressed ZIP. `manifest.json` holds the version, the content and a checksum;
an array in the content is {"$array": member}, a `.npy` file or, for text, a JSON list.
"""

import json
import math
import os
import zipfile
import zlib
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from consistent_core.errors import InputError
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.atomic import replacing
from consistent_core.runtime.memory import require_memory
from consistent_core.storage.migrations import VERSION, migrate

_FORMAT = "consistent-core"
_MANIFEST = "manifest.json"
SIGNATURE = f"{_FORMAT}.txt"  # the first member, which marks even a truncated file as ours
_NAME_OFFSET = 30  # of the first member's name in a ZIP file
_SLACK = 1 << 20


class DamagedFileError(InputError):
    """A saved model is not as it was written."""

    def __init__(self, path: str | os.PathLike[str], cause: object) -> None:
        super().__init__(os.fspath(path), str(cause))

    def __str__(self) -> str:
        return "the saved model {} is truncated, altered or damaged: {}".format(*self.args)


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a regular file that begins like an archive."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(_NAME_OFFSET + len(SIGNATURE))[_NAME_OFFSET:] == SIGNATURE.encode()


def write_archive(path: str | os.PathLike[str], content: Any) -> None:
    """Write JSON values and arrays. An array that occurs twice is stored once."""
    members: dict[int, tuple[str, Array]] = {}

    def refer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"{len(members)}.{'json' if value.dtype == object else 'npy'}"
        return {"$array": members.setdefault(id(value), (name, value))[0]}

    content = json.loads(json.dumps(content, default=refer))
    with replacing(path) as draft, open(draft, "wb") as file, _zip_into(file) as archive:
        archive.writestr(zipfile.ZipInfo(SIGNATURE), "Open this with consistent_core.load.\n")
        for name, array in members.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                if array.dtype == object:
                    member.write(json.dumps(array.tolist(), default=refer).encode())
                else:
                    np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), False)
        manifest = {"format": _FORMAT, "version": VERSION, "content": content}
        manifest["checksum"] = _checksum(archive, content)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))


def _zip_into(file: Any) -> zipfile.ZipFile:
    """A device such as /dev/null only pretends to seek, so it is written like a pipe."""
    stream: Any = SimpleNamespace(write=file.write, flush=file.flush)
    return zipfile.ZipFile(file if os.path.isfile(file.name) else stream, "w")


def read_archive(path: str | os.PathLike[str]) -> Any:
    """The content, in the current format. It takes no more memory than the file's size warrants."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _content(archive, path)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy raise a dozen kinds between them
            if is_archive(path):
                raise DamagedFileError(path, error) from None
            raise InputError(
                f"{os.fspath(path)} is not a saved model, or is damaged: {error}"
            ) from None


def _content(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    size = os.path.getsize(path)
    if archive.getinfo(_MANIFEST).file_size > size + _SLACK:
        raise ValueError("its manifest is larger than the file")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["version"] > VERSION:
        raise InputError(
            f"{os.fspath(path)} has format version {manifest['version']}, which is newer than "
            f"this release reads (up to {VERSION}): upgrade consistent-core"
        )
    if manifest["format"] != _FORMAT or manifest["version"] not in range(1, VERSION + 1):
        raise ValueError("its format is unknown")
    if manifest["checksum"] != _checksum(archive, manifest["content"]):
        raise ValueError("its checksum does not match")
    if sum(member.file_size for member in archive.infolist()) > size + _SLACK:
        raise ValueError("its arrays are larger than the file")
    require_memory(size, f"the saved model {os.fspath(path)}")
    read = cache(lambda name: _read_array(archive, name))
    content = json.loads(
        json.dumps(manifest["content"]),
        object_hook=lambda node: read(node["$array"]) if "$array" in node else node,
    )
    return migrate(content, manifest["version"])


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    if name.endswith(".json"):
        return np.array(json.loads(archive.read(name)), object)
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        declared = member.tell() + math.prod(shape) * dtype.itemsize
        if by_column or declared != archive.getinfo(name).file_size:
            raise ValueError(f"array {name} does not match its header")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _checksum(archive: zipfile.ZipFile, content: Any) -> int:
    """Ties the content to the members, whose own checksums zipfile verifies as it reads."""
    members = {m.filename: m.CRC for m in archive.infolist() if m.filename != _MANIFEST}
    return zlib.crc32(json.dumps([members, content], sort_keys=True).encode())
