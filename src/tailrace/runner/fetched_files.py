"""Put fetched files into a landing folder, and leave all that a person has put or changed there as it is.

Files are replaced one by one, under a mark that lists both sets. After a kill, the next fetch goes on.
"""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tailrace.sdk.errors import TailraceError, one_line
from tailrace.sdk.storage.atomic import copy_file, sync
from tailrace.sdk.storage.locations import Location, checksum, file_info, is_hidden, list_files
from tailrace.sdk.storage.stored import Damaged
from tailrace.sdk.summary import listed
from tailrace.store.fetch_marks import FETCHED_FILE, FETCHING_FILE, FetchMark

log = logging.getLogger(__name__)

#: Without a mark, the files of the last fetch would pass for a person's, and be read beside the new ones.
_COPY_FILE = f"{FETCHED_FILE}.copy"
_MARKS = (FETCHED_FILE, _COPY_FILE, FETCHING_FILE)


def move_in(folder: Path, target: Location, started: str) -> None:
    is_local = isinstance(target, Path)
    names = _entries(folder) if is_local else (file.name for file in list_files(folder))
    new = {name: _content(folder / name, is_local) for name in names if name not in _MARKS}
    recorded = _recorded(target)
    if all(map(is_hidden, new)):  # With no mark, the partition is fetched again.
        if recorded:
            raise TailraceError(
                f"{target}: the fetch command wrote no file this time, so the earlier files stay."
            )
        return
    mark = FetchMark(started=started, files={name: [content] for name, content in new.items() if content})
    for name in new if is_local else ():
        if not (folder / name).is_symlink():
            sync(folder / name)
    if isinstance(target, Path) and not os.path.lexists(target):
        _write_marks(mark, folder)
        folder.rename(target)
        return
    now = {name: _content(target / name, is_local) for name in {*recorded, *new}}
    theirs = {
        name
        for name, content in now.items()
        if _is_behind_a_link(target, name) or content not in (None, new.get(name), *recorded.get(name, ()))
    }
    if kept := sorted(theirs & new.keys()):
        log.warning(
            "%s: these are not as they were fetched, so they stay: %s", target, one_line(listed(kept))
        )
    both = {name: [*recorded.get(name, ()), *mark.files.get(name, ())] for name in now}
    both = {name: contents for name, contents in both.items() if contents}  # No checksum means any.
    FetchMark(started=None, files=both).write(target / FETCHING_FILE)
    for name in sorted(recorded.keys() - new.keys() - theirs):
        (target / name).unlink(missing_ok=True)
    for name in sorted(new.keys() - theirs):
        if now[name] != new[name]:
            _replace(folder / name, target / name)
    _write_marks(mark, target)
    (target / FETCHING_FILE).unlink()


def _write_marks(mark: FetchMark, folder: Location) -> None:
    for name in (_COPY_FILE, FETCHED_FILE):
        mark.write(folder / name)


def _recorded(target: Location) -> dict[str, list[str]]:
    """What earlier fetches wrote. With no intact mark, only a file that is fetched alike counts so."""
    found: dict[str, list[str]] = {}
    for path in (target / name for name in _MARKS):
        with suppress(Damaged):
            mark = FetchMark.read(path)
            for name, contents in mark.files.items() if mark else ():
                if not {"", ".", ".."} & set(name.split("/")):
                    found[name] = [*found.get(name, ()), *(contents or _if_older(target / name, path))]
    return found


def _if_older(file: Location, mark: Location) -> list[str]:
    """A mark with no checksums vouches for the files that have not been written since."""
    with suppress(FileNotFoundError):
        if file_info(file).modified <= file_info(mark).modified + (0 if isinstance(file, Path) else 600):
            return [str(_content(file, isinstance(file, Path)))]
    return []


def _entries(folder: Path) -> Iterator[str]:
    """The files and links in a folder. No link is followed."""
    for inner, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(inner, name))]
        yield from (str(Path(inner, name).relative_to(folder)) for name in [*files, *links])


def _content(path: Location, keeps_links: bool) -> str | None:
    if keeps_links and path.is_symlink():
        return f"link to {os.readlink(str(path))}"
    return checksum(path) if path.is_file() else "folder" if keeps_links and path.exists() else None


def _is_behind_a_link(target: Location, name: str) -> bool:
    above = map(str, Path(name).parents[:-1]) if isinstance(target, Path) else ()
    return any((target / folder).is_symlink() for folder in above)


def _replace(source: Path, target: Location) -> None:
    if not isinstance(target, Path):
        copy_file(source, target)
        return
    if not target.parent.exists():
        target.parent.mkdir(parents=True)
        shutil.copymode(source.parent, target.parent)
    if target.is_file() and not (target.is_symlink() or source.is_symlink()):
        with suppress(PermissionError):
            os.chown(source, -1, target.stat().st_gid)
        shutil.copymode(target, source)
    try:
        os.replace(source, target)
    except OSError:  # The partition's folder is a link to another disk.
        copy_file(source, target)
        shutil.copymode(source, target)
