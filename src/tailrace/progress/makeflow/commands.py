"""Commands that span lines, which `makeflow --log-verbose` writes into its log with their line breaks.

The later lines of such a command can hold anything, even text that looks like an event. It comes twice: after
`# NODE`, where the node's next structure line ends it, and after `# COMMAND`, where it repeats the first.
"""

from __future__ import annotations

import re
from collections import deque

from tailrace.progress.tail import MAX_LINE
from tailrace.sdk.errors import InputError, shown

#: Stands for a line break inside a folded command. `Tail` has taken every carriage return out of the text.
LINE_BREAK = b"\r"

_NEXT_KINDS = rb"(?:CATEGORY|SYMBOL|PARENTS)"
_MAY_SPAN_LINES = re.compile(rb"\n# NODE[ \t]+(\d++).*+(?!\n# " + _NEXT_KINDS + rb"[ \t]+\1\s)")
_NODE = re.compile(rb"# NODE[ \t]+(\d+)")
_AFTER_NODE = re.compile(rb"# " + _NEXT_KINDS + rb"[ \t]+(\d+)")
_STARTED = re.compile(rb"# STARTED[ \t]+\d{9,17}\s*$", re.MULTILINE)


class CommandFolder:
    """Puts each command on one line, and a bare `#` in place of its other lines to keep line numbers true."""

    def __init__(self, file: object) -> None:
        self._file = file
        self._is_past_structure = False  # Makeflow writes the structure once, before the first attempt.
        self._node = b""
        self._held: list[bytes] = []  # The lines of a `# NODE` record whose end has not been read yet.
        self._held_bytes = 0
        self._later_lines: list[tuple[int, bytes]] = []  # Those of the latest command, with their numbers.
        self._repeat: deque[tuple[int, bytes]] = deque()  # Those that must still come after `# COMMAND`.

    @property
    def lines_held(self) -> int:
        return len(self._held)

    def fold(self, first_line: int, text: bytes) -> bytes:
        """`text` is whole lines with no indentation. Its last lines may be held back for the next call."""
        if self._is_past_structure:
            return text
        text, position, number = b"\n" + text, 0, first_line  # `position` is at a line ending.
        folded: list[bytes] = []
        while position < len(text) - 1:
            if self._is_past_structure or not (self._held or self._later_lines or self._repeat):
                # Going line by line is slow, so everything up to the next such command is passed on whole.
                command = None if self._is_past_structure else _MAY_SPAN_LINES.search(text, position)
                end = command.start() if command else len(text) - 1
                folded.append(plain := text[position + 1 : end + 1])
                self._is_past_structure |= bool(_STARTED.search(plain))
                position, number = end, number + (plain.count(b"\n") if command else 0)
                if command is None or self._is_past_structure:
                    continue
            end = text.index(b"\n", position + 1)
            folded += [line + b"\n" for line in self._take(number, text[position + 1 : end])]
            position, number = end, number + 1
        return b"".join(folded)

    def _take(self, number: int, line: bytes) -> list[bytes]:
        if self._held:
            return self._continue_node(number, line)
        if self._repeat and self._is_repeated(line):
            return [b"#"]
        if node := _NODE.match(line):
            self._node, self._held, self._held_bytes = node[1], [line], len(line)
            return []
        if line.startswith(b"# COMMAND"):
            self._repeat, self._later_lines = deque(self._later_lines), []
        self._is_past_structure = bool(_STARTED.match(line))
        return [line]

    def _is_repeated(self, line: bytes) -> bool:
        if line == self._repeat[0][1]:
            self._repeat.popleft()
            return True
        for number, missing in self._repeat:
            if _is_shell_line(missing):
                text = shown(missing[:200].decode(errors="replace"), 80)
                cause = f"expected a line that starts with #, or a command that # COMMAND repeats: {text}."
                raise InputError(self._file, cause, f"line {number}")
        self._repeat.clear()
        return False

    def _continue_node(self, number: int, line: bytes) -> list[bytes]:
        held = self._held
        if (following := _AFTER_NODE.match(line)) and following[1] == self._node:
            self._held, self._later_lines = [], list(enumerate(held[1:], number - len(held) + 1))
            shell_lines = [later for later in held[1:] if _is_shell_line(later)]
            return [LINE_BREAK.join([held[0], *shell_lines]), *[b"#"] * (len(held) - 1), line]
        held.append(line)
        self._held_bytes += len(line) + 1
        if _STARTED.match(line) or self._held_bytes > MAX_LINE:
            # The record never ended, so this is damage rather than a command. The parser will name the line.
            self._held, self._is_past_structure = [], True
            return held
        return []


def _is_shell_line(line: bytes) -> bool:
    return bool(line.strip()) and not line.startswith(b"#")
