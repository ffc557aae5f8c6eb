"""The base of the JSON files that Tailrace stores. Each carries its format's version."""

from __future__ import annotations

import json
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location

_INDENTED_BELOW = 1 << 18


class Damaged(InputError):
    pass


def read_or_none(path: Location | str) -> bytes | None:
    """A small file's content, if it is there. Text is a local path, which is quicker to make than a Path."""
    try:
        if not isinstance(path, str | Path):
            return path.read_bytes()
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Stored(Part):
    format_version: int = 1

    @classmethod
    def read(cls, path: Location | str) -> Self | None:
        """None if the file is not there."""
        content = read_or_none(path)
        return None if content is None else cls.from_json(content, path)

    @classmethod
    @cache
    def _known_version(cls) -> int:
        return int(cls.model_fields["format_version"].default)

    @classmethod
    def from_json(cls, text: str | bytes, source: object) -> Self:
        # Pydantic's parser is the quicker. Python's also takes the name of a file that is not UTF-8.
        with suppress(ValueError, KeyError, TypeError):
            parsed = cls.model_validate_json(text)
            if "format_version" in parsed.model_fields_set and parsed.format_version <= cls._known_version():
                return parsed
        try:
            values = json.loads(text)
            version, known = values["format_version"], cls._known_version()
            if version > known:
                cause = f"format version {version} is newer than {known}, which this release reads."
                raise InputError(source, f"{cause} Upgrade Tailrace.")
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            raise Damaged(source, f"damaged: {problem['msg']}.", ".".join(map(str, problem["loc"]))) from None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Damaged(source, f"damaged, or not written by Tailrace ({error}).") from None

    def to_json(self) -> str:
        return json.dumps(self.model_dump())

    def write(self, path: Location, *, durable: bool = True) -> None:
        text = self.to_json()
        # Indenting is for people who read the file. It takes ten times as long, so a huge one goes without.
        text = json.dumps(json.loads(text), indent=1) if len(text) < _INDENTED_BELOW else text
        write_bytes(path, text.encode() + b"\n", durable=durable)


class Checked(Stored):
    """A file of work that can be done again.

    It carries a checksum, and one that does not match is ignored.
    """

    @classmethod
    def read_intact(cls, path: Location) -> Self | None:
        try:
            body, _, checksum = path.read_bytes().rstrip(b"\n").rpartition(b"\n")
            return cls.from_json(body, path) if checksum == _checksum(body) else None
        except (FileNotFoundError, NotADirectoryError, Damaged):
            return None

    def write(self, path: Location, *, durable: bool = True) -> None:
        body = self.to_json().encode()
        write_bytes(path, b"%s\n%s\n" % (body, _checksum(body)), durable=durable)


def _checksum(body: bytes) -> bytes:
    return b'{"crc32": %d}' % zlib.crc32(body)
