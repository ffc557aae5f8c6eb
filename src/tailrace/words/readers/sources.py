"""Open a corpus file with the reader for its format."""

from __future__ import annotations

import re
from functools import partial

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import FileInfo
from tailrace.words.options import WordsOptions
from tailrace.words.readers import arrow_files, wet_files
from tailrace.words.readers.content import Content
from tailrace.words.readers.csv_files import CsvSource
from tailrace.words.readers.documents import Source
from tailrace.words.readers.fields import CANDIDATES, find_field
from tailrace.words.readers.formats import EXPECTED, Format, ending_of, format_of
from tailrace.words.readers.json_arrays import JsonArraySource
from tailrace.words.readers.json_wrappers import find_wrapper
from tailrace.words.readers.paragraphs import WIKI_START, ParagraphSource, WikiSource
from tailrace.words.readers.parquet_files import ParquetSource
from tailrace.words.readers.tar_files import TarSource, is_tar
from tailrace.words.readers.text_files import LineSource, WholeFileSource
from tailrace.words.readers.unpacked import UnpackedSource

GUESSED_TEXT = (
    "its name does not tell its format, so it was read as plain text. Set input_format to confirm that."
)

_MAGICS: dict[bytes, Format] = {
    b"PAR1": "parquet",
    arrow_files.FILE_MAGIC: "arrow",
    arrow_files.STREAM_MAGIC: "arrow",
    wet_files.MAGIC: "wet",
}
_JSON_START = re.compile(r'(\[\s*)?\{\s*["}]|\[\s*\]\s*$')
_SPANS_LINES = re.compile(r"\[|\{[ \t]*[\r\n]")


class UnknownFormat(InputError):
    pass


def open_source(file: FileInfo, options: WordsOptions, depth: int = 0) -> Source:
    """`depth` is the number of archives that the file lies in."""
    content = Content(file, options.encoding)
    if is_tar(content):
        return TarSource(content, options, partial(open_source, options=options, depth=depth + 1), depth)
    named = options.input_format or format_of(file.name)
    kind = named or _format_by_content(content, options)
    if kind == "parquet":
        open_parquet = partial(ParquetSource, options=options)
        return UnpackedSource(file, open_parquet) if content.is_compressed else open_parquet(file)
    if kind == "arrow":
        if content.is_compressed and content.head.startswith(arrow_files.FILE_MAGIC):
            return UnpackedSource(file, lambda copy: arrow_files.ArrowSource(Content(copy, None), options))
        return arrow_files.ArrowSource(content, options)
    if kind == "wet":
        return wet_files.WetSource(content, options)
    if kind == "json":
        if (wrapper := find_wrapper(content, options)) or _SPANS_LINES.match(content.first_text):
            return JsonArraySource(content, options, wrapper)
        return LineSource(content, options, is_json=True)
    if kind == "wiki" or (
        kind == "text" and not options.input_format and WIKI_START.match(content.first_text)
    ):
        return WikiSource(content, options)
    if kind != "text" and not content.head:  # Spark writes empty parts, with no header.
        return LineSource(content, options, is_json=False)
    if kind != "text":
        return CsvSource(content, options, kind)
    source: Source
    if options.text_document == "line":
        source = LineSource(content, options, is_json=False)
    else:
        source = WholeFileSource(content) if options.text_document == "file" else ParagraphSource(content)
    source.note = None if named else GUESSED_TEXT
    return source


def _format_by_content(content: Content, options: WordsOptions) -> Format:
    for magic, kind in _MAGICS.items():
        if content.head.startswith(magic):
            return kind
    text = content.first_text
    if _JSON_START.match(text):
        return "json"
    if WIKI_START.match(text):
        return "wiki"
    if "\0" not in text:
        first_line, is_default = text.partition("\n")[0], not options.doc_column
        cells = dict.fromkeys(cell.strip('"\r ') for cell in re.split("[,;\t|]", first_line))
        is_prose = is_default and any(separator in first_line for separator in (", ", "; "))
        wanted = options.text_fields or CANDIDATES
        if (
            (len(cells) > 1 or not is_default)
            and not is_prose
            and any(find_field(cells, name) for name in wanted)
        ):
            return "tsv" if "\t" in first_line else "csv"
        # Whoever names a column expects records, and a name such as `page.html` does not promise plain text.
        if is_default and not ending_of(content.file.name):
            return "text"
    cause = f"neither its name nor its content tells its format. Expected {EXPECTED}."
    raise UnknownFormat(content.path, f"{cause} Name the format with the input_format option.")
