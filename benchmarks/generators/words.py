"""Seeded text corpora: a large one for benchmarks, and three days of made-up regional news as samples.

In the large one, word ranks follow an unbounded Zipf-Mandelbrot law, so the vocabulary keeps growing. It has
capitals, punctuation, words whose lower case is awkward, and Unicode white space.
"""

import gzip
import json
import random
import re
import string
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from isal import igzip
from numpy.typing import NDArray

from tailrace.sdk.resources import available_threads
from tailrace.sdk.threads import map_ordered

EXPONENT, SHIFT, MAX_RANK = 1.35, 8.0, 1e12
BATCH_WORDS, MEAN_DOC_WORDS = 1_000_000, 600
ROLES = ("user", "assistant")
SYLLABLES = [c + v for c in ("t", "s", "r", "n", "l", "ch", "br", "st") for v in ("a", "e", "io", "on")]
FOREIGN = ["é", "ñ", "ß", "ü", "ж", "ия", "ος", "\u03a3", "\u0130", "\u212a", "語", "\U0001f600", "\u200b"]
SPACES = "\t\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2003\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
GAPS = {" ": 860.0, ", ": 55.0, ". ": 45.0, ".\n": 15.0, "-": 8.0, "'s ": 5.0, ' "': 4.0, " -- ": 3.0}
GAPS |= {"\u2019s ": 2.0, " \u2014 ": 1.0} | dict.fromkeys(SPACES, 0.1)


def _spell(ranks: NDArray[np.int64]) -> pa.Array:
    """Spell each rank: frequent words are short, and one in 50 has a non-ASCII ending."""
    table, base = pa.array(["", *SYLLABLES]), len(SYLLABLES)
    parts, rest = [], ranks + 1
    while rest.any():
        parts.append(table.take(np.where(rest > 0, (rest - 1) % base + 1, 0)))
        rest = np.maximum(rest - 1, 0) // base
    ending = np.where((ranks % 50 == 0) & (ranks >= 100), ranks // 50 % len(FOREIGN) + 1, 0)
    return pc.binary_join_element_wise(*parts, pa.array(["", *FOREIGN]).take(ending), "")


def _documents(rng: np.random.Generator, max_bytes: int) -> pa.Array:
    """Draw one batch of documents, stopping at the first that reaches max_bytes."""
    tail = (1 - rng.random(BATCH_WORDS)) ** (-1 / (EXPONENT - 1))
    ranks = np.minimum(SHIFT * (tail - 1), MAX_RANK).astype(np.int64)
    distinct, index = np.unique(ranks, return_inverse=True)
    plain = _spell(distinct)
    forms = pa.concat_arrays([plain, pc.utf8_capitalize(plain), pc.utf8_upper(plain)])
    words = forms.take(index + len(plain) * rng.choice(3, BATCH_WORDS, p=[0.88, 0.11, 0.01]))
    weights = np.array(list(GAPS.values()))
    gaps = pa.array(list(GAPS)).take(rng.choice(len(GAPS), BATCH_WORDS, p=weights / weights.sum()))
    _, offsets, text = pc.binary_join_element_wise(words, gaps, "").buffers()
    lengths = 1 + (rng.lognormal(-0.5, 1.0, BATCH_WORDS // 100) * MEAN_DOC_WORDS).astype(np.int64)
    cuts = np.unique(np.minimum(np.r_[0, np.cumsum(lengths)], BATCH_WORDS))
    bounds = np.frombuffer(offsets, np.int32)[cuts]
    bounds = bounds[: np.searchsorted(bounds, min(max_bytes, bounds[-1])) + 1]
    return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), text)


def _write_file(path: Path, size: int, rng: np.random.Generator) -> None:
    """Write about size bytes of text, one row group per batch."""
    schema = pa.schema({"document_id": pa.string(), "contents": pa.string()})
    rows = 0
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        while size > 0:
            docs = _documents(rng, size)
            ids = [f"{path.stem}-{rows + i}" for i in range(len(docs))]
            writer.write_table(pa.table([ids, docs], schema=schema))
            rows += len(docs)
            size -= pc.sum(pc.binary_length(docs)).as_py()


def write_corpus(folder: Path, megabytes: float, files: int = 8, seed: int = 0) -> None:
    """Parquet files with that much text in all. A file that is already there is kept."""
    folder.mkdir(parents=True, exist_ok=True)

    def write(number: int) -> None:
        path = folder / f"part-{number:05d}.parquet"
        if not path.exists():
            unfinished = path.with_suffix(".tmp")
            _write_file(unfinished, int(megabytes * 1e6 / files), np.random.default_rng([seed, number]))
            unfinished.rename(path)

    list(map_ordered(write, range(files), available_threads()))


def write_rotated(source: Path, target: Path, steps: int) -> None:
    """A corpus file with its ASCII letters moved along the alphabet: the same frequencies, and other words.

    That is many times quicker than drawing new text, and harder on memory, since few words are shared.
    """
    letters = [string.ascii_lowercase.encode(), string.ascii_uppercase.encode()]
    rotation = bytes.maketrans(b"".join(letters), b"".join(a[steps:] + a[:steps] for a in letters))
    parquet, unfinished = pq.ParquetFile(source), target.with_suffix(".tmp")
    with pq.ParquetWriter(
        unfinished, parquet.schema_arrow, compression="zstd", use_dictionary=False
    ) as writer:
        for group in range(parquet.num_row_groups):
            ids, docs = (column.combine_chunks() for column in parquet.read_row_group(group).columns)
            _, offsets, text = docs.buffers()
            rotated = pa.py_buffer(text.to_pybytes().translate(rotation))
            docs = pa.StringArray.from_buffers(len(docs), offsets, rotated)
            writer.write_table(pa.table([ids, docs], schema=parquet.schema_arrow))
    unfinished.rename(target)


def write_json_lines(source: Path, target: Path, *, as_chats: bool) -> None:
    """A corpus file's documents as gzipped JSON Lines. In a chat, each paragraph is a message."""
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_suffix(".tmp")
    with igzip.open(unfinished, "wb") as file:
        for batch in pq.ParquetFile(source).iter_batches(1024):
            for record in batch.to_pylist():
                if as_chats:
                    turns = enumerate(record.pop("contents").split("\n"))
                    record["messages"] = [{"role": ROLES[n % 2], "content": text} for n, text in turns]
                file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
    unfinished.rename(target)


def write_csv(sources: Iterable[Path], target: Path) -> None:
    """The documents of corpus files as one CSV file. Most have quotes and line breaks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished, schema = target.with_suffix(".tmp"), {"document_id": pa.string(), "contents": pa.string()}
    with pyarrow.csv.CSVWriter(unfinished, pa.schema(schema)) as writer:
        for source in sources:
            writer.write_table(pq.read_table(source))
    unfinished.rename(target)


def write_wet(sources: Iterable[Path], target: Path) -> None:
    """The documents of corpus files as one WET file. As at Common Crawl, each record is a gzip member."""
    unfinished = target.with_suffix(".tmp")
    with unfinished.open("wb") as file:
        for source in sources:
            for name, text in zip(*pq.read_table(source).to_pydict().values(), strict=True):
                body = text.encode()
                headers = (
                    f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: https://example.org/{name}\r\n"
                    f"WARC-Date: 2026-03-01T00:00:00Z\r\nWARC-Record-ID: <urn:uuid:{name:0>36}>\r\n"
                    f"WARC-Refers-To: <urn:uuid:{name:1>36}>\r\nWARC-Block-Digest: sha1:{name:A>32}\r\n"
                    "WARC-Identified-Content-Language: eng\r\nContent-Type: text/plain\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n"
                )
                file.write(igzip.compress(headers.encode() + body + b"\r\n\r\n", mtime=0))
    unfinished.rename(target)


def write_tiny_files(folder: Path, count: int) -> None:
    """Text files of one short article each, as a scraper leaves them."""
    unfinished, rng = folder.with_suffix(".tmp"), random.Random(0)
    unfinished.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (unfinished / f"{number:06d}.txt").write_text("".join(_say(rng, "town") + "\n" for _ in range(4)))
    unfinished.rename(folder)


def train_tokenizer(texts: Iterable[str], merges: int) -> dict[str, object]:
    """The content of a `tokenizer.json` for byte-level BPE, as GPT-2 has, learnt from the texts."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = {byte: chr(byte) for byte in visible} | {byte: chr(256 + n) for n, byte in enumerate(hidden)}
    pieces = Counter(piece for text in texts for piece in re.findall(r" ?[^\W\d_]+", text))
    spelled = {" ".join(map(letters.get, piece.encode())): count for piece, count in pieces.most_common(2000)}
    learnt: list[tuple[str, str]] = []
    while len(learnt) < merges:
        pairs: Counter[tuple[str, str]] = Counter()
        for symbols, count in spelled.items():
            for pair in pairwise(symbols.split()):
                pairs[pair] += count
        if not pairs:
            break
        learnt.append(best := max(pairs, key=pairs.get))
        pattern = re.compile(rf"(?<!\S){re.escape(' '.join(best))}(?!\S)")
        spelled = {pattern.sub("".join(best), symbols): count for symbols, count in spelled.items()}
    vocabulary = dict.fromkeys([*letters.values(), *map("".join, learnt)])
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    model = {"type": "BPE", "vocab": {token: n for n, token in enumerate(vocabulary)}, "merges": learnt}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": model,
    }


# A <name> is filled from the list of that name, whose earlier entries are the more likely.
PHRASES = {
    "town": "The <body> <said> on <day> that the <thing> in <place> will <change> <when>."
    "|About <number> <people> came to the <thing> in <place>, and most of them found it <quality>."
    '|"We can\'t wait for a <quality> <thing>," one of the <people> <said>.'
    "|Work on the <thing> between <place> and <place> is to <change> <when>, at a cost of $<number>,000."
    "|It is the first time in <number> days that the <body> has met the <people> of <place>.",
    "market": "The price of <goods> <moved> by <number> cents on <day>, as <people> waited for a <quality>"
    " harvest."
    "|A ton of <goods> from <place> <moved> to $<number>, the <body> <said>."
    "|Demand for <goods> and <goods> has been <quality> since the <thing> opened.",
    "sport": "<place> beat <place> by <number> points in a <quality> match on <day>."
    "|The coach <said> that the team's season will <change> <when>.",
    "weather": "Expect <sky> over <place> on <day>, with <sky> in the hills <when>."
    "|The river at <place> <moved> to <number> cm after a night of <sky>.",
    "flood": "Flood warning: the river has burst its banks at <place>, and <number> homes are under water."
    "|Rescue boats took <people> from the flooded <thing> to a shelter in <place>."
    "|The <body> <said> that the flood will peak <when>, and sent sandbags to the levee.",
    "de": "Der Stadtrat von <place> hat die neue <Ding> für <number> Tage gesperrt."
    "|Über <number> Gäste kamen zur <Ding> nach <place>.|Die <Ding> ist größer, als die Bürger dachten.",
    "el": "Ο δήμος άνοιξε τη νέα γέφυρα για <number> ημέρες.|ΚΑΙΡΟΣ: βροχή και άνεμος στο λιμάνι."
    "|Ο καιρός θα είναι καλός για <number> ώρες.",
    "body": "council|mayor|water board|county|chamber of trade|school board|port authority|fire service",
    "said": "said|reported|announced|confirmed|warned|added|agreed|insisted|wrote|admitted",
    "day": "Monday|Friday|Tuesday|Saturday|Wednesday|Thursday|Sunday",
    "thing": "bridge|school|market|road|library|mill|station|harbour|clinic|café|museum|park|dam"
    "|theatre|ferry",
    "change": "start|reopen|close|end|resume|move|expand|be reviewed",
    "when": "next week|in the spring|this evening|by the end of the year|tomorrow|after the vote",
    "people": "residents|farmers|students|visitors|workers|families|traders|volunteers|nurses|anglers",
    "quality": "good|new|poor|strong|quiet|late|better|costly|well-run|remarkable|disappointing",
    "goods": "wheat|timber|milk|barley|wool|apples|steel|diesel|honey|flax",
    "moved": "rose|fell|climbed|slipped|jumped|eased",
    "sky": "rain|sun|cloud|wind|fog|frost|showers|hail|thunder",
    "Ding": "Straße|Brücke|Schule|Mühle|Fähre",
    "start": "Ash|Mill|Oak|Stone|Elm|Fern|Long|Red|Wil|Brad|Hart|Nor|Sut|Wes|Kings|Thorn|Lang"
    "|Cold|Hazel|Marl",
    "middle": "|||ing|en|er|s|low|ley|an|bur|ning",
    "end": "ford|ton|bury|field|wick|ham|brook|dale|mouth|stead|combe|holm|gate|worth|mere",
    "place": "<start><middle><end>",
}
COOKIE_NOTICE = "We use cookies to improve your experience. Accept all cookies, or manage your preferences."


def _say(rng: random.Random, name: str) -> str:
    if name == "number":
        return str(int(rng.lognormvariate(3.5, 1.5)) + 2)
    choices = PHRASES[name].split("|")
    (phrase,) = rng.choices(choices, [1 / rank for rank in range(2, len(choices) + 2)])
    return re.sub(r"<(\w+)>", lambda match: _say(rng, match[1]), phrase)


def _articles(rng: random.Random, count: int, day: int) -> list[dict[str, str | None]]:
    topics = {
        "town": 40,
        "market": 18,
        "sport": 12,
        "weather": 12,
        "de": 10,
        "el": 4,
        "flood": 45 * (day == 3),
    }
    articles: list[dict[str, str | None]] = []
    for topic in rng.choices(list(topics), list(topics.values()), k=count):
        is_english = topic not in ("de", "el")
        kinds = [topic, topic, "town"] if is_english else [topic]
        sentences = [_say(rng, rng.choice(kinds)) for _ in range(1 + int(rng.lognormvariate(1.7, 0.8)))]
        text = "".join(sentence + rng.choice("   \n") for sentence in sentences).strip()
        # What a crawler brings home besides: failed pages, empty ones, and the same banner again and again.
        (contents,) = rng.choices([text, None, "", COOKIE_NOTICE], [100, 0.5, 1, 12 if day == 3 else 2])
        articles.append({"language": "en" if is_english else topic, "contents": contents})
    return articles


def write_chat_sample(folder: Path) -> None:
    """Made-up questions and answers, as one JSON array."""
    rng = random.Random(0)
    chats = []
    for topic in rng.choices(["town", "market", "sport", "weather"], k=60):
        turns = [f"What is the news from {_say(rng, 'place')}?", _say(rng, topic)]
        messages = [{"role": role, "content": text} for role, text in zip(ROLES, turns, strict=True)]
        chats.append({"topic": topic, "messages": messages})
    (folder / "chats.json").write_text("[\n" + ",\n".join(map(json.dumps, chats)) + "\n]\n")


def write_sample(folder: Path, day: int) -> None:
    """Two ordinary days of news. On day 3 the river floods, and the crawler trips over cookie banners."""
    rng = random.Random(day)
    for name in ("crawl-1", "crawl-2"):
        table = pa.Table.from_pylist(_articles(rng, 500 + 50 * day, day))
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=200, compression="zstd")
    lines = (json.dumps(article, ensure_ascii=False) + "\n" for article in _articles(rng, 300, day))
    (folder / "wire.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    (folder / "options.yaml").write_text("group_column: language\nngrams: 3\ntop_ngrams: 1000\n")


def prose(rng: random.Random, count: int) -> list[str]:
    """Made-up words with the frequencies of a natural language, so that common phrases recur by chance."""
    ranks = (int(SHIFT * (rng.paretovariate(EXPONENT - 1) - 1)) % 10**7 + 1 for _ in range(count))
    return [_word(rank) for rank in ranks]


def _word(rank: int) -> str:
    rank, syllable = divmod(rank - 1, len(SYLLABLES))
    return SYLLABLES[syllable] + (_word(rank) if rank else "")


def edited(rng: random.Random, words: list[str], edits: int) -> list[str]:
    """With so many words replaced, added or dropped."""
    words = list(words)
    for _ in range(edits):
        at = rng.randrange(len(words))
        words[at : at + 1] = rng.choice([[], prose(rng, 1), [words[at], *prose(rng, 1)]])
    return words


def write_near_copies(sources: Iterable[Path], target: Path) -> None:
    """The documents of corpus files, and after one in ten of the longer ones a copy with a footer."""
    rng, unfinished = random.Random(0), target.with_suffix(".tmp")
    target.parent.mkdir(parents=True, exist_ok=True)
    texts = [text for source in sources for text in pq.read_table(source)["contents"].to_pylist()]
    texts += [
        f"{text} Fetched {n}" for n, text in enumerate(texts) if len(text) > 1000 and rng.random() < 0.1
    ]
    rng.shuffle(texts)
    pq.write_table(pa.table({"contents": texts}), unfinished, 2000, use_dictionary=False, compression="zstd")
    unfinished.rename(target)


def write_questions(source: Path, target: Path, count: int) -> int:
    """A test set, of which one question in a hundred is cut from a document. Returns the number of those."""
    rng = random.Random(0)
    pages = (text.split() for text in pq.read_table(source)["contents"].to_pylist())
    leaked = list(islice((words[50:90] for words in pages if len(words) > 90), count // 100))
    others = [prose(rng, rng.randrange(15, 65)) for _ in range(count - len(leaked))]
    target.write_text("".join(json.dumps({"question": " ".join(words)}) + "\n" for words in leaked + others))
    return len(leaked)


CHINESE = (
    "的 了 在 是 我们 和 有 他们 这个 一个 不 也 没有 可以 已经 因为 所以 但是 "
    "如果 需要 使用 问题 时间 工作 发展 经济 社会 政府 城市 学校 学生 老师 市场 价格 公司 技术 "
    "系统 数据 网络 文件 今天 明天 昨天 河水 大桥 道路 天气 下雨 农民 小麦 医院 图书馆 博物馆 火车站 "
    "居民 志愿者 宣布 报道 认为 表示 开始 结束 增加 减少 建设 关闭 打开 保存 重要 困难 安静 "
)


def write_chinese(folder: Path, megabytes: float, files: int = 2) -> None:
    """Common words in a random order, with no spaces, and a mark after about ten of them."""
    rng, words = np.random.default_rng(0), pa.array([*CHINESE.split(), "，", "。"])
    weights = 1 / np.arange(4, len(words) + 4)
    weights[-2:] = weights.sum() / 20
    unfinished, rows = folder.with_suffix(".tmp"), max(1, round(megabytes * 1e6 / files / 2400))
    unfinished.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        drawn = words.take(rng.choice(len(words), rows * 500, p=weights / weights.sum()))
        table = pa.table(
            {"contents": pc.binary_join(pa.ListArray.from_arrays(np.arange(rows + 1) * 500, drawn), "")}
        )
        pq.write_table(
            table, unfinished / f"{number}.parquet", 2000, use_dictionary=False, compression="zstd"
        )
    unfinished.rename(folder)
