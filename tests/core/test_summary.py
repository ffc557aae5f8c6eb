import pytest

from tailrace.sdk.summary import Summary, counted, figure_heading, format_figure


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("bytes", 1 << 30, "1.0 GiB"),
        ("input_bytes", 0, "0 B"),
        ("saved_bytes", -2048, "-2.0 KiB"),
        ("bytes_per_second", 3 << 20, "3.0 MiB/s"),
        ("gigabytes", 1234, "1,234"),
        ("seconds", 0.0123, "12.3 ms"),
        ("seconds", 0.9999, "1 s"),
        ("wait_seconds", 59.99, "1m 00s"),
        ("wait_seconds", 3599.7, "1h 00m"),
        ("wait_seconds", 86_399, "1d 00h"),
        ("wait_seconds", 100 * 3600, "4d 04h"),
        ("p99_ms", 0.25, "0.25 ms"),
        ("p99_ms", 12_340, "12.3 s"),
        ("items", 5, "5"),
        ("mapped_percent", 98.28, "98.28 %"),
        ("mapped_percent", 99.9999, "99.99 %"),
        ("set_aside_share", 0.25, "25 %"),
        ("share", 1, "100 %"),
        ("mean_depth", 6.52234, "6.522"),
        ("bytes", float("nan"), "nan"),
        ("bytes", None, ""),
    ],
)
def test_a_figure_has_its_unit_and_few_digits(name, value, text):
    assert format_figure(name, value) == text


def test_a_heading_leaves_the_unit_to_the_figure():
    names = ["mapped_percent", "bytes", "gpus_requested"]

    assert list(map(figure_heading, names)) == ["Mapped", "Bytes", "GPUs requested"]


@pytest.mark.parametrize(
    ("plural", "singular"),
    [
        ("documents", "document"),
        ("queries", "query"),
        ("batches", "batch"),
        ("caches", "cache"),
        ("processes", "process"),
        ("bases", "base"),
        ("GPUs", "GPU"),
        ("boxes", "box"),
        ("status codes", "status code"),
        ("pairs of reads", "pair of reads"),
        ("data", "data"),
    ],
)
def test_one_of_something_is_singular(plural, singular):
    assert [counted(n, plural) for n in (0, 1, 1200)] == [f"0 {plural}", f"1 {singular}", f"1,200 {plural}"]


def test_the_headline_counts_in_good_english():
    assert Summary("documents", 1, 1).headline() == "1 document in, 1 out"
    assert (
        Summary("documents", 2, 0, {"null_documents": 1, "mixed_labels": 1}).headline()
        == "2 documents in, 0 out; set aside: 1 null document, 1 mixed labels"
    )
