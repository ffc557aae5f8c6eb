"""Documents from Common Crawl's WET files: the plain text of web pages, as WARC `conversion` records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Bytes, Ints
from tailrace.sdk.compressed import decompressed_blocks
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import open_read
from tailrace.sdk.tables.csv_layout import column_key
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    MAX_BLOCK_ROWS,
    MAX_DOCUMENT_BYTES,
    NOT_UTF8,
    TOO_LONG,
    Block,
    Documents,
    Stream,
    from_columns,
    with_file_size,
)
from tailrace.words.readers.read_ahead import ReadAhead
from tailrace.words.text import warc_records as warc
from tailrace.words.text.strings import LINE_FEED, Strings

MAGIC = b"WARC/"

_HEADERS = {"language": "WARC-Identified-Content-Language", "url": "WARC-Target-URI", "date": "WARC-Date"}
_PAGE = np.frombuffer(b"conversion", np.uint8)
_MOST_HEADER_BYTES = 1 << 20
_NO_HEADER = "damaged or cut short: its WARC-Type or Content-Length is missing."
_FAULTS = {
    warc.NO_RECORD: "damaged or cut short: no WARC record starts here.",
    warc.NO_LENGTH: _NO_HEADER,
    warc.WRONG_LENGTH: "damaged: it does not end where its Content-Length says.",
}


class _Scan(NamedTuple):
    data: Bytes
    records: warc.WarcRecords
    first: int  #: The number of its first record.
    pages: Ints  #: Those of the records that hold text.


class WetSource:
    """Records are numbered from 1 with the `warcinfo` record among them, as WARC tools list them."""

    unit, most_parts = "record", 1

    def __init__(self, content: Content, options: WordsOptions) -> None:
        if not content.head.startswith(MAGIC):
            raise InputError(content.path, "not a WET file: it does not start with a WARC record.")
        self._content, group = content, options.group_column
        self._header = group and _HEADERS.get(column_key(group), group)
        if self._header and not self._header.lower().startswith(("warc-", "content-")):
            cause = f"no field {shown(group)}. WET records have language, url, date and their WARC headers."
            raise InputError(content.path, f"{cause} Name the right one with the group_column option.")
        self._has_ids = options.lists_documents
        self.note: str | None = None

    def streams(self, part: int, parts: int) -> Iterator[Stream]:
        blocks = (
            Block(partial(self._parse, scan), int(scan.records.next_bounds[0]), partial(int, scan.first))
            for scan in self._scans()
        )
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        for data, records, first, _ in self._scans():
            for number, (start, _, stop) in enumerate(records.bounds.tolist(), first):
                if number not in rows:
                    target.write(data[start:stop].tobytes() + b"\r\n\r\n")

    def _scans(self) -> Iterator[_Scan]:
        names = ["WARC-Type", _HEADERS["url"], *filter(None, [self._header])]
        with open_read(self._content.path) as file:
            window, first = ReadAhead(decompressed_blocks(self._content.path, file)), 1
            while len(data := window.data) or not window.is_last:
                records = warc.scan_records(data, names, MAX_BLOCK_ROWS, is_last=window.is_last)
                scan = _Scan(data, records, first, self._pages(data, records, first))
                first += len(records.bounds)
                if cause := _fault_after(records, window):
                    raise self._fault(first, cause)
                if first > scan.first:
                    yield scan
                window.advance(int(records.next_bounds[0]))

    def _pages(self, data: Bytes, records: warc.WarcRecords, first: int) -> Ints:
        starts, stops = records.headers[:, 0].T
        kinds = data.take(starts[:, None] + np.arange(len(_PAGE)), mode="clip")
        is_page = (stops - starts == len(_PAGE)) & (kinds == _PAGE).all(axis=1)
        for row in np.flatnonzero(~is_page).tolist():
            kind = data[starts[row] : stops[row]].tobytes().decode(errors="replace")
            if kind in ("request", "response", "resource"):
                cause = f"this is a crawl's {kind}, not its text. Use the crawl's WET files."
                raise self._fault(first + row, cause)
            if not kind:
                raise self._fault(first + row, _NO_HEADER)
        return np.flatnonzero(is_page)

    def _parse(self, scan: _Scan) -> Documents:
        bounds, headers = scan.records.bounds[scan.pages], scan.records.headers[scan.pages]
        texts = Strings.gather(scan.data, bounds[:, 1], bounds[:, 2]).to_arrow(pa.large_string())
        urls = _header_values(scan.data, headers[:, 1]) if self._has_ids else None
        groups = _header_values(scan.data, headers[:, 2]) if self._header else None
        return from_columns(texts, groups, scan.pages, (), NOT_UTF8, urls)

    def _fault(self, number: int, cause: str) -> InputError:
        return InputError(self._content.path, cause, f"record {number:,}")


def _fault_after(records: warc.WarcRecords, window: ReadAhead) -> str | None:
    """What is wrong with the record that a scan stopped at, unless more data may complete it."""
    (start, body, stop), size = records.next_bounds.tolist(), len(window.data)
    if records.outcome == warc.IN_HEADERS and (window.is_last or size - start > _MOST_HEADER_BYTES):
        return "damaged or cut short: its headers have no end."
    if records.outcome == warc.IN_BODY and max(stop, size - _MOST_HEADER_BYTES) - body > MAX_DOCUMENT_BYTES:
        return TOO_LONG
    if records.outcome == warc.IN_BODY and window.is_last:
        return f"cut short: it has {size - body:,} of its {stop - body:,} bytes."
    return _FAULTS.get(records.outcome)


def _header_values(data: Bytes, bounds: Ints) -> pa.Array:
    values = Strings.gather(data, bounds[:, 0], bounds[:, 1])
    if LINE_FEED in values.content:  # A header may be folded over several lines.
        values = Strings.of([re.sub(rb"\s*\n", b"", values.item(row)).strip() for row in range(len(values))])
    return values.to_arrow(pa.large_string(), bounds[:, 0] > 0)
