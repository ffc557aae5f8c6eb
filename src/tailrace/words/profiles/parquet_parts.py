"""Join parquet files of one schema without decoding them, so that threads and shards can each encode a part.

The pages are copied. The footer, which is in Thrift's compact protocol, gets every part's row groups.
"""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any, BinaryIO, TypeAlias

#: Each field's type and value, by its number. A list is its items' type and its items.
_Struct: TypeAlias = dict[int, list[Any]]

_MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = *range(1, 10), 12
# The numbers of fields in parquet.thrift.
_FILE_ROWS, _FILE_ROW_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)


def join_parquet(parts: Iterable[Any], target: BinaryIO) -> None:
    """`parts` are the bytes of one or more files that have no page index."""
    footer: _Struct = {}
    groups: list[_Struct] = []
    rows = shift = 0
    target.write(_MAGIC)
    for data in (memoryview(part) for part in parts):
        end = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        footer = _read(io.BytesIO(data[end:-8]), _STRUCT)
        for group in footer[_FILE_ROW_GROUPS][1][1]:
            _move(group, shift)
            groups.append(group)
        target.write(data[len(_MAGIC) : end])
        rows, shift = rows + footer[_FILE_ROWS][1], shift + end - len(_MAGIC)
    footer |= {_FILE_ROWS: [_I64, rows], _FILE_ROW_GROUPS: [_LIST, (_STRUCT, groups)]}
    encoded = _encoded(footer, _STRUCT)
    target.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _move(group: _Struct, shift: int) -> None:
    group.pop(_GROUP_ORDINAL, None)  # Only encrypted files need it.
    offsets = [group.get(_GROUP_OFFSET)]
    for chunk in group[_GROUP_COLUMNS][1][1]:
        offsets += [chunk.get(_CHUNK_OFFSET), *map(chunk[_CHUNK_METADATA][1].get, _PAGE_OFFSETS)]
    for offset in offsets:
        if offset and offset[1]:
            offset[1] += shift


def _read(file: BinaryIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        number = _read_varint(file)
        return number >> 1 ^ -(number & 1)
    if kind == _BINARY:
        return file.read(_read_varint(file))
    if kind == _LIST:
        size, item_kind = divmod(file.read(1)[0], 16)
        return item_kind, [_read(file, item_kind) for _ in range(_read_varint(file) if size == 15 else size)]
    if kind != _STRUCT:
        return file.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])
    fields: _Struct = {}
    number = 0
    while head := file.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _read(file, _I16)
        fields[number] = [kind, None if kind in (_TRUE, _FALSE) else _read(file, kind)]
    return fields


def _read_varint(file: BinaryIO) -> int:
    byte = file.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(file) << 7


def _encoded(value: Any, kind: int) -> bytes:
    if kind in (_I16, _I32, _I64):
        return _varint(value << 1 ^ value >> 63)
    if kind == _BINARY:
        return _varint(len(value)) + bytes(value)
    if kind == _LIST:
        item_kind, items = value
        head = bytes([min(len(items), 15) << 4 | item_kind]) + (_varint(len(items)) if items[14:] else b"")
        return head + b"".join(_encoded(item, item_kind) for item in items)
    if kind != _STRUCT:
        return value or b""
    pieces, before = [], 0
    for number, (kind, field) in value.items():
        step = number - before
        head = bytes([step << 4 | kind]) if 0 < step < 16 else bytes([kind]) + _encoded(number, _I16)
        pieces += [head, _encoded(field, kind)]
        before = number
    return b"".join(pieces) + b"\0"


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
