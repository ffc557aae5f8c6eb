"""A pipeline of your own. When you edit this file, its datasets turn stale, and the next run remakes them."""

from pathlib import Path

from tailrace.sdk import per_file


@per_file("*.txt", name="my_pipeline")
def my_pipeline(file: Path, output: Path) -> dict[str, float]:
    """Put text in capitals."""
    text = file.read_text(encoding="utf-8")  # A local file, wherever the input lies.
    (output / file.name).write_text(text.upper(), encoding="utf-8")  # What is written here joins the dataset.
    return {"lines": len(text.splitlines()), "letters": len(text)}  # Figures, summed over the files.
