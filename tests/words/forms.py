"""Writers of one list of records in each form that corpora come in."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq


def _table(records, write):
    sink = io.BytesIO()
    write(pa.Table.from_pylist(records), sink)
    return sink.getvalue()


def _arrow(new_writer):
    def write(table, sink):
        with new_writer(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return lambda records: _table(records, write)


def _separated(delimiter):
    def write(records):
        text = io.StringIO()
        writer = csv.DictWriter(text, records[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue().encode()

    return write


def warc_record(kind, text, **headers):
    body = text if isinstance(text, bytes) else text.encode()
    lines = {
        "WARC-Type": kind,
        "WARC-Target-URI": "https://example.org/",
        **headers,
        "Content-Length": len(body),
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"WARC/1.0\r\n{head}\r\n".encode() + body + b"\r\n\r\n"


def _wet(records):
    pages = [
        warc_record("conversion", record["text"], **{"WARC-Identified-Content-Language": record["language"]})
        for record in records
    ]
    return b"".join([warc_record("warcinfo", "software: made up\r\n"), *pages])


def tar(members):
    sink = io.BytesIO()
    with tarfile.open(fileobj=sink, mode="w") as archive:
        for name, content in members.items():
            data, header = content if isinstance(content, bytes) else content.encode(), tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return sink.getvalue()


FORMS = {
    "parquet": lambda records: _table(records, pq.write_table),
    "arrow": _arrow(pa.ipc.new_stream),
    "feather": _arrow(pa.ipc.new_file),
    "jsonl": lambda records: "".join(json.dumps(record) + "\n" for record in records).encode(),
    "json": lambda records: json.dumps(records).encode(),
    "indented.json": lambda records: json.dumps(records, indent=2, ensure_ascii=False).encode(),
    "objects.json": lambda records: "\n".join(json.dumps(record, indent=1) for record in records).encode(),
    "csv": _separated(","),
    "semicolons.csv": _separated(";"),
    "tsv": _separated("\t"),
    "warc.wet": _wet,
}


def long_window_zstd(data):
    """A frame that declares the 2 GiB window of `zstd --long=31`, around one uncompressed block."""
    return b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + (len(data) << 3 | 1).to_bytes(3, "little") + data


COMPRESSIONS = {
    "": bytes,
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
    ".zst": long_window_zstd,
}
