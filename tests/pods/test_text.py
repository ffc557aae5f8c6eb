"""Any text in a cell comes back from a YAML parser as that text."""

import pyarrow as pa
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.pods.manifests.templating import SEPARATOR, Where, as_bytes, render, strings
from tests.pods.lists import AWKWARD, SHORT, A, annotations, as_csv

TEXTS = st.sampled_from(AWKWARD) | st.text("aeyN01-:.'#| \n", max_size=5) | st.text(max_size=12)


def test_cells_come_back_as_they_were(convert):
    texts = [text for text in AWKWARD if text.strip()]
    rows = [(number, 1, 1, 1, 1000, text) for number, text in enumerate(texts)]

    result = convert(SHORT + as_csv(rows))

    assert [annotations(pod)[A + "gpu-card-model"] for pod in result.pods] == texts
    assert result.pods[0]["metadata"]["name"] == "0"


@settings(max_examples=50)
@given(st.lists(st.tuples(TEXTS, st.none() | TEXTS, st.booleans()), min_size=1, max_size=5), TEXTS)
def test_a_template_gives_the_documents_that_it_describes(rows, constant):
    always, sometimes, flags = zip(*rows, strict=True)
    template = {
        "always": strings(pa.array(always)),
        "nested": {"items": [{"sometimes": strings(pa.array(sometimes, pa.string()))}]},
        "flagged": Where(pa.array(flags).to_numpy(zero_copy_only=False), constant),
    }

    text = as_bytes(render(template, len(rows))).to_pybytes().removeprefix(SEPARATOR.encode())

    expected = [
        {"always": first}
        | ({} if second is None else {"nested": {"items": [{"sometimes": second}]}})
        | ({"flagged": constant} if flag else {})
        for first, second, flag in rows
    ]
    assert list(yaml.load_all(text, yaml.CSafeLoader)) == expected


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o7"])
def test_what_only_other_parsers_misread_is_quoted_too(text):
    assert strings(pa.array([text])).to_pylist() == [f"'{text}'"]
