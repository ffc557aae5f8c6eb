"""`per_file`: a pipeline from one function that handles one file."""

from __future__ import annotations

import errno
import inspect
import math
import numbers
import shutil
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from tailrace.sdk.contract import RESERVED_OUTPUTS, InputFile, Job, Json, Pipeline, Results, Stage, share_out
from tailrace.sdk.errors import InputError, TailraceError, TransientError, UsageError, shown
from tailrace.sdk.file_counts import rows_written, summarise
from tailrace.sdk.options import Options
from tailrace.sdk.storage.atomic import atomic_write
from tailrace.sdk.storage.locations import FileInfo, Location, list_files, local_copy, open_read
from tailrace.sdk.storage.scratch import remove_local
from tailrace.sdk.summary import Section, Summary, Table

FileFunction = Callable[..., Mapping[str, Any] | None]

_STAGE = "process"
_BYTES_PER_SHARD = 256 << 20
_FILES_IN_REPORT = 500
_EXIT_BY_SIGNAL = (129, 143)
_TRANSIENT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)


def per_file(
    *patterns: str,
    options: type[Options] = Options,
    version: int | str | None = None,
    name: str | None = None,
) -> Callable[[FileFunction], Pipeline[Any]]:
    """Make a pipeline of `function(file, output)`, which is called for each input that matches a pattern.

    `file` is a local file, and `output` an empty local folder whose content joins the dataset. The function
    may return figures, among them `rows_in`, `rows_out` and `set_aside`. If it has a third argument, it gets
    the options.
    """
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise UsageError('per_file needs a pattern for the names of its inputs, as in @per_file("*.txt").')

    def recognises(file: str) -> bool:
        whole, last_part = file.lower(), file.lower().rpartition("/")[2]
        return any(fnmatchcase(whole if "/" in p else last_part, p.lower()) for p in patterns)

    def decorate(function: FileFunction) -> Pipeline[Any]:
        return Pipeline(
            name=name or function.__name__,
            description=(inspect.getdoc(function) or "").partition("\n")[0],
            version=version,
            options=options,
            recognises=recognises,
            expects=f"files named {' or '.join(patterns)}",
            stages=[Stage(_STAGE, _plan, partial(_process_files, function))],
            finish=_finish,
            report=_report,
        )

    return decorate


def _plan(job: Job[Any], results: Results) -> list[Json]:
    sizes = [file.size for file in job.inputs]
    groups = share_out(range(len(sizes)), sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"files": group} for group in groups]


def _process_files(function: FileFunction, job: Job[Any], shard: Json) -> Json:
    files = [job.inputs[number] for number in shard["files"]]
    job.meter.start(sum(file.size for file in files), "bytes")
    third = list(inspect.signature(function).parameters.values())[2:3]
    wants_options = third and (type(job.options) is not Options or third[0].default is third[0].empty)
    more_arguments = [job.options] if wants_options else []
    done, output = [], Path(mkdtemp(dir=job.scratch))
    for file in files:
        with local_copy(file.path) as local:
            outcome = _call(function, file, local, output, *more_arguments)
            written = list_files(output)
            for result in written:
                _add_to_dataset(result, job.output, file)
            done.append(outcome | {"written": [r.name for r in written], "rows": rows_written(written)})
        output.mkdir(exist_ok=True)
        for entry in output.iterdir():  # A new folder for each input would cost more than a small one's work.
            remove_local(entry)
        job.meter.advance(file.size)
    return {"files": done}


def _add_to_dataset(result: FileInfo, dataset: Location, file: InputFile) -> None:
    try:
        with open_read(result.path) as source, atomic_write(dataset / result.name, durable=False) as target:
            shutil.copyfileobj(source, target)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        cause = f"its result {shown(result.name)} needs a name for both a file and a folder."
        raise InputError(file.path, cause) from None


def _call(function: FileFunction, file: InputFile, *arguments: Any) -> Json:
    try:
        figures = function(*arguments)
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code in _EXIT_BY_SIGNAL:
            raise
        raise _with_place(error, function, file) from error
    if figures is not None and not isinstance(figures, Mapping):
        raise TailraceError(
            f"{file.path}: {function.__name__} returned {shown(figures)}, not a dict of figures."
        )
    figures = dict(figures or {})
    aside = figures.get("set_aside", {})
    set_aside = figures.pop("set_aside", {}) if isinstance(aside, Mapping) else {"unusable": aside}
    said = f"{file.path}: {function.__name__} gave"
    for name, value in [*figures.items(), *set_aside.items()]:
        if not isinstance(name, str) or not isinstance(value, numbers.Real) or not math.isfinite(value):
            cause = f"the figure {shown(name)} the value {shown(value)}."
            raise TailraceError(f"{said} {cause} A figure is a finite number with a name.")
    counts = {name: figures[name] for name in ("rows_in", "rows_out") if name in figures}
    for name, value in [*counts.items(), *set_aside.items()]:
        if value < 0 or value % 1:
            raise TailraceError(f"{said} {shown(name)} the value {value}, which is no count of rows.")
    if sum(set_aside.values()) > counts.get("rows_in", math.inf):
        raise TailraceError(f"{said} more rows as set_aside than as rows_in.")
    figures = {
        k: int(v) if k in counts or isinstance(v, numbers.Integral) else float(v) for k, v in figures.items()
    }
    return {"figures": figures, "set_aside": {reason: int(count) for reason, count in set_aside.items()}}


def _with_place(error: BaseException, function: FileFunction, file: InputFile) -> TailraceError:
    """The same error, naming the input and the last line of the user's own file that was running."""
    code_file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([frame for frame in frames if frame.filename == code_file] or frames)[-1]
    place = f"{frame.filename}, line {frame.lineno}, in {frame.name}"
    if isinstance(error, InputError):
        return InputError(file.path, f"{error.cause} ({place})", error.place)
    is_transient = isinstance(error, TransientError | ConnectionError | TimeoutError)
    is_transient |= getattr(error, "errno", None) in _TRANSIENT_ERRORS
    kind = TransientError if is_transient else TailraceError
    return kind(f"{file.path}: {type(error).__name__}: {error} ({place})")


def _finish(job: Job[Any], results: Results) -> Summary:
    done = [outcome for shard in results[_STAGE] for outcome in shard["files"]]
    writers = dict.fromkeys(RESERVED_OUTPUTS, "Tailrace itself")
    for file, outcome in zip(job.inputs, done, strict=True):
        for name in outcome["written"]:
            if name in writers:
                advice = "Give each result a name of its own, such as one made from the input's."
                raise InputError(file.path, f"it writes {shown(name)}, and so does {writers[name]}. {advice}")
            writers[name] = str(file.path)
    by_file = {file.name: outcome["figures"] for file, outcome in zip(job.inputs, done, strict=True)}
    return replace(summarise(done, [file.size for file in job.inputs]), chart_data=by_file)


def _report(summary: Summary) -> list[Section]:
    by_file = list(summary.chart_data.items())
    rows = [[name, *map(figures.get, summary.figures)] for name, figures in by_file[:_FILES_IN_REPORT]]
    note = f"The first {len(rows):,} of {len(by_file):,}." if len(rows) < len(by_file) else ""
    return [Table("Files", ["File", *summary.figures], rows, note)]
