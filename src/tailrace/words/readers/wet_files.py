"""Documents from Common Crawl's WET files: the plain text of web pages, as WARC `conversion` records."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any, BinaryIO

from tailrace.sdk import InputError
from tailrace.sdk.compressed import open_decompressed
from tailrace.sdk.errors import shown
from tailrace.sdk.tables.csv_layout import column_key
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.documents import (
    MAX_DOCUMENT_BYTES,
    TOO_LONG,
    Record,
    Stream,
    blocks_of,
    with_file_size,
)

MAGIC = b"WARC/"

_HEADERS = {"language": "WARC-Identified-Content-Language", "url": "WARC-Target-URI", "date": "WARC-Date"}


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
        blocks = blocks_of(self._records(), bool(self._header))
        return iter([with_file_size(blocks, self._content.file.size, self._content.is_compressed)])

    def copy_without(self, rows: Set[int], target: BinaryIO) -> None:
        for row, record, text in self._warc_records():
            if row + 1 not in rows:
                target.write(record.rec_headers.to_bytes() + text + b"\r\n\r\n")

    def _records(self) -> Iterator[Record]:
        for row, record, text in self._warc_records():
            if record.rec_type == "conversion":
                group = record.rec_headers.get_header(self._header) if self._header else None
                url = record.rec_headers.get_header(_HEADERS["url"], "") if self._has_ids else ""
                yield Record(row, text, None if group is None else group.encode(), url.encode())

    def _warc_records(self) -> Iterator[tuple[int, Any, bytes]]:
        from warcio.archiveiterator import WARCIterator
        from warcio.exceptions import ArchiveLoadFailed

        row = 0
        with open_decompressed(self._content.path) as stream:
            records = WARCIterator(stream, no_record_parse=True, block_size=1 << 16)
            try:
                for record in records:
                    text = self._read_text(record, row)
                    records.read_to_end()
                    if records.err_count:
                        raise self._fault(row, "damaged: it does not end where its Content-Length says.")
                    yield row, record, text
                    row += 1
            except ArchiveLoadFailed:
                raise self._fault(row, "damaged or cut short: no WARC record starts here.") from None

    def _read_text(self, record: Any, row: int) -> bytes:
        if record.rec_type in ("request", "response", "resource"):
            raise self._fault(
                row, f"this is a crawl's {record.rec_type}, not its text. Use the crawl's WET files."
            )
        if not record.rec_type or not record.rec_headers.get_header("Content-Length", "").isdecimal():
            raise self._fault(row, "damaged or cut short: its WARC-Type or Content-Length is missing.")
        if record.length > MAX_DOCUMENT_BYTES:
            raise self._fault(row, TOO_LONG)
        text: bytes = record.raw_stream.read()
        if len(text) < record.length:
            raise self._fault(row, f"cut short: it has {len(text):,} of its {record.length:,} bytes.")
        return text

    def _fault(self, row: int, cause: str) -> InputError:
        return InputError(self._content.path, cause, f"record {row + 1:,}")
