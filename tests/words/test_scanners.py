"""The CSV and WET readers, held against Python's `csv` and against the records that were written."""

import csv
import io
import random

import numpy as np
import pytest

from tailrace.sdk.storage.locations import file_info
from tailrace.words import WordsOptions
from tailrace.words.readers import csv_files, wet_files
from tailrace.words.readers.sources import open_source
from tailrace.words.text.csv_rows import IN_QUOTES, STRAY_QUOTE, scan_rows
from tests.words.forms import warc_record


def by_python(text, separator, has_quoting, is_padded):
    quoting = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    lines, rows = io.StringIO(text, newline=""), []
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=is_padded, strict=True)
    try:
        for cells in reader:
            rows.append((cells, reader.line_num))
    except csv.Error as error:
        return rows, STRAY_QUOTE if "expected after" in str(error) else IN_QUOTES
    return rows, 0


def test_rows_cells_lines_and_errors_are_those_of_pythons_csv():
    rng = random.Random(0)
    for _ in range(3000):
        separator, has_quoting, is_padded = rng.choice(",\t§"), rng.random() < 0.8, rng.random() < 0.3
        pieces = [
            separator,
            f'{separator}"',
            f'"{separator}',
            '"\n',
            '""',
            "\n",
            "\r",
            "\r\n",
            " ",
            "¨",
            "a" * 61,
        ]
        text = "".join(rng.choices(pieces, k=rng.randrange(14))) + "\n"
        data = np.frombuffer(text.encode(), np.uint8)

        found = scan_rows(data, separator.encode(), 99, has_quoting=has_quoting, is_padded=is_padded)

        bounds = zip(found.first_cells, found.first_cells[1:], found.lines[1:], strict=False)
        rows = [([found.cells.item(n).decode() for n in range(a, b)], line) for a, b, line in bounds]
        assert (rows, found.outcome) == by_python(text, separator, has_quoting, is_padded), repr(text)


def read(path, **options):
    (stream,) = open_source(file_info(path), WordsOptions(**options)).streams(0, 1)
    blocks = [(block.first_row(), block.parse()) for block in stream]
    return [
        (first + row, found.texts.item(n).decode(), found.groups.item(n))
        for first, found in blocks
        for n, row in enumerate(found.rows.tolist())
    ]


def test_csv_rows_keep_their_lines_when_a_block_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "MAX_BLOCK_ROWS", 2)
    (tmp_path / "a.csv").write_text('kind,text\nx,"a\nb"\n\n , \n\ufeffkind,text\n,c,\ny, d \nz,e')

    found = read(tmp_path / "a.csv", group_column="kind")

    assert found == [(2, "a\nb", b"x"), (7, "c", b"\xfe"), (8, " d ", b"y"), (9, "e", b"z")]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_wet_records_are_intact_wherever_a_block_ends(tmp_path, monkeypatch, size):
    texts = ["", "WARC/1.0\r\n\r\n", "é" * 99, "\n\n"]
    data = b"".join(warc_record("conversion", text, **{"WARC-Kind": "x"}) for text in texts)
    data += b"WARC/1.1\nwarc-kind : two\n lines\nwarc-type:conversion\ncontent-length: 4\n\nlast"
    (tmp_path / "a.wet").write_bytes(warc_record("warcinfo", "made up") + data)
    monkeypatch.setattr(wet_files, "MAX_BLOCK_ROWS", 2)
    monkeypatch.setattr(wet_files, "decompressed_blocks", lambda _, file: iter(lambda: file.read(size), b""))

    found = read(tmp_path / "a.wet", group_column="WARC-Kind")

    assert found == [*((n, text, b"x") for n, text in enumerate(texts, 2)), (6, "last", b"two lines")]
