"""The demo's pipeline of one's own. Its feed reads the word profile that the feed `crawl` publishes."""

from pathlib import Path

from tailrace.sdk import per_file


@per_file("words.parquet")
def long_words(file: Path, output: Path) -> dict[str, float]:
    """Keep the words of ten letters or more."""
    import pandas as pd

    words = pd.read_parquet(file)
    long = words[words["word"].str.len() >= 10]
    long.to_parquet(output / "long.parquet", index=False)
    return {"long_words": len(long)}
