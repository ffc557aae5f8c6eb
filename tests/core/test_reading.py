"""The shared opener of compressed files, encodings, work files and threads."""

import bz2
import gzip
import io
import lzma
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace import InputError
from tailrace.sdk import read_text
from tailrace.sdk.compressed import decompressed_blocks
from tailrace.sdk.contract import share_out
from tailrace.sdk.threads import in_background, map_ordered, prefetched
from tailrace.sdk.work_files import WorkDamaged, load_arrays, save_arrays

try:
    from compression import zstd
except ImportError:
    from backports import zstd

TEXT = "name,city\nRené,Zürich\nZoë,São Paulo\n"


def with_long_window(data):
    """As `zstd --long=31` writes from a pipe, where it cannot shrink the window to the data's size."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


def as_pzstd(data):
    frame = zstd.compress(data)
    return b"\x50\x2a\x4d\x18\x04\0\0\0" + len(frame).to_bytes(4, "little") + frame


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, with_long_window, as_pzstd]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_every_member_of_a_compressed_file_is_read_and_a_cut_is_noticed(compress):
    parts = [random.Random(seed).randbytes(3000) for seed in range(2)]
    data = b"".join(map(compress, parts))

    assert b"".join(decompressed_blocks("x", io.BytesIO(data))) == b"".join(parts)
    for missing in (1, 5, 1000):
        with pytest.raises(InputError, match="cut short or damaged"):
            list(decompressed_blocks("x", io.BytesIO(data[:-missing])))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_damage_in_a_later_member_never_loses_it_silently(compress):
    first, second = compress(b"first\n"), compress(b"second\n")
    assert b"".join(decompressed_blocks("x", io.BytesIO(first + bytes(8) + second))) == b"first\nsecond\n"

    for at in range(len(second)):
        damaged = first + second[:at] + bytes([second[at] ^ 1]) + second[at + 1 :]
        with suppress(InputError):
            assert b"".join(decompressed_blocks("x", io.BytesIO(damaged))) == b"first\nsecond\n"


TEXTS = {
    "table": TEXT,
    "late accents": "a\n" * 600_000 + TEXT,
    "one letter": "é\n",
    "zero byte": "hello\0world again\n",
    "zero byte in long text": "река\0 течёт мимо старой мельницы\n" + "мельницы " * 900,
    "signs": "a\n±5°C ½ ¼ §3 ©®\n",
    "JSON": '{"a":[1,2]}',
    "Russian": "река течёт мимо старой мельницы\n" * 20,
    "Chinese": "一条河流经过古老的磨坊，水很清。\n" * 20,
    "Arabic": "النهر يجري بجانب الطاحونة\n",
    "Hindi": "नदी पुरानी चक्की के पास बहती है\n" * 200,
    "Thai": "แม่น้ำไหลผ่านโรงสีเก่า\n" * 20,
}
WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", *WIDE])
@pytest.mark.parametrize("text", TEXTS)
def test_unicode_is_read_with_or_without_a_mark(tmp_path, encoding, text):
    (tmp_path / "x").write_bytes(TEXTS[text].encode(encoding))

    assert read_text(tmp_path / "x") == TEXTS[text]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "mac_roman"])
def test_a_legacy_encoding_is_refused_until_the_option_names_it(tmp_path, encoding):
    text = "name\nRené Zoë\n"
    (tmp_path / "x").write_bytes(text.encode(encoding))

    with pytest.raises(InputError, match=r"line 2: not valid UTF-8.*option encoding"):
        read_text(tmp_path / "x")
    assert read_text(tmp_path / "x", encoding=encoding) == text


def test_any_flipped_byte_of_a_work_file_is_noticed(tmp_path):
    save_arrays(tmp_path / "x", {"a": np.arange(5), "b": np.zeros((2, 0))})
    good = (tmp_path / "x").read_bytes()
    assert load_arrays(tmp_path / "x")["a"].tolist() == [0, 1, 2, 3, 4]

    for at in range(len(good)):
        (tmp_path / "x").write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(WorkDamaged):
            load_arrays(tmp_path / "x")


@given(st.lists(st.integers(0, 100), max_size=30), st.integers(1, 8))
def test_shards_keep_every_item_in_order(sizes, count):
    groups = share_out(range(len(sizes)), sizes, count)

    assert [item for group in groups for item in group] == list(range(len(sizes)))
    assert len(groups) == min(count, len(sizes))


@given(st.lists(st.none() | st.integers(), max_size=20), st.integers(1, 3))
def test_threads_keep_every_item_in_order(items, threads):
    consumed = []
    with in_background(consumed.append, threads) as consume:
        for item in prefetched(map_ordered(lambda item: item, items, threads), threads):
            consume(item)

    assert consumed == items


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrides_the_option(tmp_path, encoding):
    (tmp_path / "x").write_bytes(TEXT.encode(encoding))

    assert read_text(tmp_path / "x", encoding="cp1250") == TEXT
