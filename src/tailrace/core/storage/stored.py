"""The base of the JSON files that Tailrace stores. Each carries its format's version."""

from __future__ import annotations

import json
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tailrace.core.errors import InputError
from tailrace.core.storage.atomic import write_json
from tailrace.core.storage.locations import Location


class Damaged(InputError):
    pass


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Stored(Part):
    format_version: int = 1

    @classmethod
    def read(cls, path: Location) -> Self | None:
        """None if the file is not there."""
        try:
            return cls.from_json(path.read_bytes(), path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    @classmethod
    def from_json(cls, text: str | bytes, source: object) -> Self:
        try:
            values = json.loads(text)
            version, known = values["format_version"], cls.model_fields["format_version"].default
            if version > known:
                cause = f"format version {version} is newer than {known}, which this release reads."
                raise InputError(source, f"{cause} Upgrade Tailrace.")
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Damaged(source, f"damaged: {fault['msg']}.", ".".join(map(str, fault["loc"]))) from None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Damaged(source, f"damaged, or not written by Tailrace ({error}).") from None

    def to_json(self) -> str:
        return json.dumps(self.model_dump())

    def write(self, path: Location, *, durable: bool = True) -> None:
        write_json(path, self.model_dump(), durable=durable)
