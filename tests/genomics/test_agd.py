import gzip
import json
import struct
import zlib

import pytest

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.sdk.errors import InputError, UsageError
from tests.genomics.reads import (
    CASES,
    awkward_lines,
    line,
    raw_records,
    sam_lines,
    sorted_by_pysam,
    split_bam,
    write_bam,
)

HEADER = struct.Struct("<BBBBHHQQ32s")
# Flag 99, MAPQ 60, at (1, 300), mate at (1, 450), length 250, 100M.
RESULT = bytes.fromhex("0863 103c 1a05080110ac02 2205080110c203 28fa01 3204 3130304d")


def rows_of(path):
    """A plain reader of one chunk file."""
    data = path.read_bytes()
    *_, start, _, first, last, _ = HEADER.unpack_from(data)
    payload = gzip.decompress(data[start:])
    at, rows = 4 * (last - first), []
    for size in struct.unpack_from(f"<{last - first}I", payload):
        rows.append(payload[at : at + size])
        at += size
    return rows


def write_foreign(folder, columns, compress=zlib.compress, index="I"):
    """A dataset as another program might write it: plain bases, a longer header, junk after the name."""
    count = len(columns["base"])
    for column, rows in columns.items():
        kind = int(column not in ("base", "qual", "metadata"))
        header = HEADER.pack(0, 1, kind, 2 if compress else 0, 64, 77, 0, count, b"set\0junk") + bytes(8)
        payload = struct.pack(f"<{count}{index}", *map(len, rows)) + b"".join(rows)
        (folder / f"set_0.{column}").write_bytes(header + (compress or bytes)(payload))
    contigs = [{"name": "b", "length": 900, "index": 1}, {"name": "a", "length": 800, "index": 0}]
    records = [{"path": "set_0", "first": 0, "last": count}]
    metadata = {
        "name": "set",
        "version": 1,
        "columns": list(columns),
        "records": records,
        "reference_contigs": contigs,
    }
    (folder / "metadata.json").write_text(json.dumps(metadata))
    return folder / "metadata.json"


@pytest.mark.parametrize("seed", range(3))
def test_bam_to_agd_and_back_loses_nothing(tmp_path, seed):
    source = write_bam(tmp_path / "in.bam", awkward_lines(seed), header=['@CO\tné \\ "quoted"'])
    genomics.convert(source, tmp_path / "x.agd", GenomicsOptions(chunk_rows=97, level=seed))
    genomics.convert(tmp_path / "x.agd", tmp_path / "back.bam")
    assert split_bam(tmp_path / "back.bam") == split_bam(source)
    assert genomics.verify(tmp_path / "x.agd") == "an AGD dataset of 600 records"


def test_the_columns_have_personas_bytes(tmp_path):
    lines = ["r\t99\ttwo\t301\t60\t100M\t=\t451\t250\t" + "A" * 100 + "\t" + "I" * 100 + "\tNM:i:1"]
    lines.append(line("s", 4, "*", 0, "*", "ACGTN", "IIII#", mapq=0))
    genomics.convert(write_bam(tmp_path / "in.bam", lines), tmp_path / "x.json")
    unplaced = "16 08" + "ff" * 9 + "01 10" + "ff" * 9 + "01"
    assert rows_of(tmp_path / "x_0.results") == [RESULT, bytes.fromhex(f"0804 1a{unplaced} 22{unplaced}")]
    assert rows_of(tmp_path / "x_0.base")[1] == bytes.fromhex("c8c4030000000000")
    assert rows_of(tmp_path / "x_0.qual")[1] == b"IIII#"
    assert rows_of(tmp_path / "x_0.metadata") == [b"r", b"s"]
    assert rows_of(tmp_path / "x_0.original") == [b"", b""]
    assert HEADER.unpack_from((tmp_path / "x_0.base").read_bytes()) == (
        0,
        1,
        2,
        2,
        56,
        0,
        0,
        2,
        b"x".ljust(32, b"\0"),
    )
    metadata = json.loads((tmp_path / "x.json").read_text())
    assert (metadata["version"], metadata["records"]) == (1, [{"path": "x_0", "first": 0, "last": 2}])


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress, None])
def test_another_programs_dataset_is_read(tmp_path, compress):
    columns = {"base": [b"acgt" * 25, b"AC"], "qual": [b"I" * 100, b"##"], "metadata": [b"r 1:N", b"s"]}
    columns |= {"results": [RESULT, b"\x08\x04"], "secondary0": [b"\x1a\x00\x32\x04100M\x38\x01", b""]}
    genomics.convert(write_foreign(tmp_path, columns, compress), tmp_path / "out.bam")
    rest = "ACGT" * 25 + "\t" + "I" * 100 + "\tCO:Z:1:N"
    assert sam_lines(tmp_path / "out.bam") == [
        f"r\t99\tb\t301\t60\t100M\t=\t451\t250\t{rest}",
        f"r\t256\ta\t1\t0\t100M\t*\t0\t0\t{rest}",
        "s\t4\t*\t0\t0\t*\t*\t0\t0\tAC\t##",
    ]


@pytest.mark.parametrize(
    ("change", "index", "message"),
    [
        ({}, "Q", "column base: its index does not sum"),
        ({"qual": [b"I" * 99]}, "I", "column qual, row 0: the sequence and its qualities differ"),
        ({"base": [b"!" * 100]}, "I", "column base, row 0: the sequence has a character that is no base"),
        ({"results": [RESULT[:-1]]}, "I", "column results, row 0: the result does not parse"),
        (
            {"results": [RESULT.replace(b"100M", b"101M")]},
            "I",
            "column results, row 0: its CIGAR and its sequence",
        ),
        ({"results": [b"\x1a\x02\x08\x07"]}, "I", "column results, row 0: .* contig is not in the header"),
    ],
)
def test_verify_names_the_bad_chunk_and_column(tmp_path, change, index, message):
    columns = {"base": [b"A" * 100], "qual": [b"I" * 100], "metadata": [b"r"], "results": [RESULT]}
    with pytest.raises(InputError, match=f"metadata.json, chunk set_0, {message}"):
        genomics.verify(write_foreign(tmp_path, columns | change, index=index))


def test_files_that_do_not_belong_together_are_refused(library, tmp_path):
    genomics.convert(library / "aligned.bam", tmp_path / "x.json", GenomicsOptions(chunk_rows=1000))
    (tmp_path / "x_2000.qual").replace(tmp_path / "x_1000.qual")
    with pytest.raises(
        InputError, match="chunk x_1000, column qual: it holds rows 2,000 to 3,000, not 1,000"
    ):
        genomics.verify(tmp_path / "x.json")
    (tmp_path / "x_0.tags").unlink()
    with pytest.raises(InputError, match="chunk x_0, column tags: its file is missing"):
        genomics.verify(tmp_path / "x.json")
    text = (tmp_path / "x.json").read_text()
    for old, new, message in [
        ('"x_0"', '"../x_0"', "must stay within"),
        ('"first": 1000', '"first": 1001', "comes next"),
    ]:
        (tmp_path / "x.json").write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            genomics.verify(tmp_path / "x.json")


def test_fastq_to_agd_keeps_pairs_together_and_comes_back(library, tmp_path):
    genomics.convert(
        [library / "r_1.fq", library / "r_2.fq.gz"], tmp_path / "x.json", GenomicsOptions(chunk_rows=999)
    )
    metadata = json.loads((tmp_path / "x.json").read_text())
    assert metadata["columns"] == ["base", "qual", "metadata"]
    assert [chunk["last"] for chunk in metadata["records"]] == [1000, 2000, 3000]
    genomics.convert(tmp_path / "x.json", tmp_path / "1.fq", mate_output=tmp_path / "2.fq")
    assert (tmp_path / "1.fq").read_bytes() == (library / "r_1.fq").read_bytes()
    assert (tmp_path / "2.fq").read_bytes() == gzip.decompress((library / "r_2.fq.gz").read_bytes())


def test_sort_and_merge_take_and_give_agd(library, tmp_path):
    options = GenomicsOptions(chunk_rows=700, memory="300K")
    genomics.convert(library / "aligned.bam", tmp_path / "in.agd", options)
    genomics.sort(tmp_path / "in.agd", tmp_path / "sorted.agd", options)
    genomics.merge([tmp_path / "sorted.agd"], tmp_path / "merged.json", options)
    assert json.loads((tmp_path / "merged.json").read_text())["sort"] == "coordinate"
    genomics.convert(tmp_path / "merged.json", tmp_path / "out.bam")
    assert raw_records(tmp_path / "out.bam") == raw_records(
        sorted_by_pysam(library / "aligned.bam", tmp_path / "e.bam")
    )


def test_a_failed_rewrite_leaves_the_old_dataset_and_a_good_one_leaves_no_old_chunks(library, tmp_path):
    options, folder = GenomicsOptions(chunk_rows=500), tmp_path / "x.agd"
    genomics.convert(library / "aligned.bam", folder, options)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    (tmp_path / "cut.fq").write_bytes((library / "r_1.fq").read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        genomics.convert(tmp_path / "cut.fq", folder, options)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    genomics.convert(library / "r_1.fq", folder)
    assert genomics.verify(folder) == "an AGD dataset of 1,500 records"
    assert len(list(folder.iterdir())) == 4


def test_the_chunks_of_an_input_are_never_written_over(library, tmp_path):
    genomics.convert(library / "aligned.bam", tmp_path / "set.json")
    (tmp_path / "set.json").rename(tmp_path / "metadata.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    genomics.sort(tmp_path / "metadata.json", tmp_path / "set.json")

    assert {path: path.read_bytes() for path in before} == before
    (tmp_path / "copy.json").write_bytes((tmp_path / "set.json").read_bytes())
    with pytest.raises(UsageError, match="this is an input too"):
        genomics.sort(tmp_path / "copy.json", tmp_path / "set.json")


def persona_rows(name, folder, command=genomics.convert):
    command(CASES / "agd-from-persona" / name, folder / "out.bam")
    return [row.split("\t") for row in sam_lines(folder / "out.bam")]


def test_personas_own_habits_are_understood(tmp_path):
    whole = persona_rows("ok-32-bit", tmp_path)
    assert len(whole) == 2
    assert persona_rows("8-bit", tmp_path) == persona_rows("16-bit", tmp_path) == whole
    assert [row[0] for row in persona_rows("sorted", tmp_path)] == ["r1"]
    assert [(row[1], *row[9:]) for row in persona_rows("reverse", tmp_path)] == [
        ("16", "ACGGTTTT", "HGFEDCBA")
    ]
    assert [row[1] for row in persona_rows("supplementary", tmp_path)] == ["0", "2048"]
    marked = persona_rows("numbered-mates", tmp_path, genomics.markdup)
    assert marked == persona_rows("ok-plain-mates", tmp_path, genomics.markdup)
    assert not any(int(row[1]) & 0x400 for row in marked)


def test_a_hard_clipped_result_on_the_other_strand_gets_the_whole_read_turned(tmp_path):
    columns = {
        "base": [b"aaaccg"],
        "qual": [b"ABCDEF"],
        "metadata": [b"r"],
        "results": [b"\x1a\x00\x32\x026M"],
    }
    columns["secondary0"] = [b"\x08\x90\x10\x1a\x00\x32\x042H4M"]
    genomics.convert(write_foreign(tmp_path, columns), tmp_path / "out.bam")
    assert sam_lines(tmp_path / "out.bam")[1] == "r\t2064\ta\t1\t0\t2S4M\t*\t0\t0\tCGGTTT\tFEDCBA"
