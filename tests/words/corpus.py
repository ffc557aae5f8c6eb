"""The rules in plain Python, and small corpora to hold the pipeline against them."""

import json
import random
import string
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

import tailrace
from tailrace import words
from tailrace.sdk.contract import InputFile, SourceDataset
from tailrace.sdk.storage.locations import file_info
from tailrace.words.readers.sources import open_source
from tailrace.words.text.strings import Strings
from tailrace.words.text.tokenizer import tokenize

SEPARATORS = [chr(code) for code in range(0x3001) if chr(code).isspace()]
AWKWARD = [*SEPARATORS, *"ΣΣΣσςΑαİIıKȺẞßǅ𐐀ʰ\u0345\u0301\u00ad\u200b\ufeff\0\x7f’.:'^`-_aZ09語😀"]
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def split(text):
    return text.lower().translate(_NO_PUNCTUATION).split()


def phrases(text, size):
    found = split(text)
    return [" ".join(found[start : start + size]) for start in range(len(found) - size + 1)]


def counted(documents, keys=split):
    """Rows of key, count and documents, in the order of words.parquet."""
    counts, frequencies = Counter(), Counter()
    for found in (keys(text) for text in documents if text is not None):
        counts.update(found)
        frequencies.update(set(found))
    return sorted(((k, n, frequencies[k]) for k, n in counts.items()), key=lambda r: (-r[1], r[0].encode()))


def random_documents(count, seed=0, vocabulary=1.15):
    """Common words and a long tail of rare ones, short and long, with nulls, blanks and copies."""
    rng = random.Random(seed)

    def word():
        rank = int(rng.paretovariate(vocabulary - 1)) % 10**30
        return rng.choice(["w", "W", "Σ", "é"]) + f"{rank:x}" + rng.choice(["", "", ",", "Σ.", "-long" * 4])

    texts = (" ".join(word() for _ in range(rng.randrange(60))) for _ in range(count))
    return [rng.choices([text, None, "", "Same again.\n"], [30, 1, 1, 1])[0] for text in texts]


def write_parquet(path, documents, columns=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    contents = documents if isinstance(documents, pa.Array) else pa.array(documents, pa.string())
    pq.write_table(pa.table({"contents": contents, **(columns or {})}), path, **options)
    return path


def json_lines(documents):
    return "".join(json.dumps({"id": 1, "contents": text}, ensure_ascii=False) + "\n" for text in documents)


def profile(inputs, folder, **options):
    words.profile(inputs, folder, words.WordsOptions(**options))
    return folder


def kit_profile(inputs, folder, **options):
    """By the rule of `split`, and whatever share of the tiny input is lost."""
    return profile(inputs, folder, **{"tokenizer": "kit", "accept": ["all"]} | options)


def published(folder, day, source, **options):
    """A day of March in a workspace under `folder`, as a feed with `after` is given it."""
    partition = f"2026-03-{day:02d}"
    result = tailrace.run("words", partition, input=source, options=options, home=folder / "home")
    files = [InputFile(**vars(file_info(source / e["name"], e["name"]))) for e in result.manifest["inputs"]]
    return SourceDataset("words", partition, result.path, result.manifest, files)


def rows(folder, table="words"):
    return [tuple(row.values()) for row in pq.read_table(folder / f"{table}.parquet").to_pylist()]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {name: (folder / name).read_bytes() for name in summary(folder)["outputs"]}


def tables(folder):
    return {name: data for name, data in contents(folder).items() if name != "summary.json"}


def saved(folder, name, data):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / name


def read_blocks(streams):
    """The row and the text of each document that is not null."""
    parsed = [(block.first_row(), block.parse()) for stream in streams for block in stream]
    return [(first + row, d.texts.item(n).decode()) for first, d in parsed for n, row in enumerate(d.rows)]


def read(path, **options):
    return read_blocks(open_source(file_info(path), words.WordsOptions(**options)).streams(0, 1))


def texts(path, **options):
    return [text for _, text in read(path, **options)]


def as_strings(documents):
    return Strings.of([text.encode() for text in documents])


def tokenized(documents, tokenizer="kit"):
    found = tokenize(as_strings(documents), tokenizer)
    data = found.data.tobytes()
    flat = [data[start:stop].decode() for start, stop in zip(found.starts, found.stops, strict=True)]
    return [flat[start:stop] for start, stop in zip(found.bounds, found.bounds[1:], strict=False)]
