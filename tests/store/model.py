"""The store's rules for one partition, with no files.

A version is known by its rows: an even number of lines, and one more with the manual option keep_blank.
"""

from dataclasses import dataclass, replace

MOST_ROWS = 50


def lines_of(rows):
    return rows - rows % 2


@dataclass(frozen=True)
class Day:
    current: int | None = None
    held: int | None = None
    is_current_damaged: bool = False
    is_held_damaged: bool = False
    rolled_back: frozenset[int] = frozenset()
    rejected: frozenset[int] = frozenset()

    def visible(self):
        return self.current, self.is_current_damaged, self.held, self.is_held_damaged

    def rows_for(self, lines, keep_blank):
        """A manual option stays with the partition."""
        return lines + (keep_blank or (self.held or self.current or 0) % 2)

    def is_pinned(self, rows, keep_blank):
        return rows in self.rolled_back if keep_blank else lines_of(rows) in map(lines_of, self.rolled_back)

    def run(self, lines, keep_blank, force):
        rows = self.rows_for(lines, keep_blank)
        is_pinned = self.is_pinned(rows, keep_blank)
        if force:
            return self.build(rows)
        if rows == self.held and not is_pinned:
            return self.build(rows) if self.is_held_damaged else self
        if rows == self.current and self.is_current_damaged:
            return self.publish(rows)
        if rows == self.current:
            return self if rows == self.held else self.without_held()
        return self if is_pinned or rows in self.rejected else self.build(rows)

    def finish(self, lines, keep_blank, force):
        """What a run that began earlier may do: nothing, or what no rollback or rejection refuses."""
        rows = self.rows_for(lines, keep_blank)
        is_refused = self.is_pinned(rows, keep_blank) or rows in self.rejected
        return {self, self.run(lines, keep_blank, force), self if is_refused else self.build(rows)}

    def build(self, rows):
        return replace(self, held=rows, is_held_damaged=False) if rows > MOST_ROWS else self.publish(rows)

    def publish(self, rows):
        return replace(self.without_held(), is_current_damaged=False) if rows == self.current else Day(rows)

    def without_held(self):
        return replace(self, held=None, is_held_damaged=False)

    def approve(self):
        return self.publish(self.held) if self.held and not self.is_held_damaged else self

    def reject(self):
        return replace(self.without_held(), rejected=self.rejected | {self.held}) if self.held else self

    def roll_back(self, to):
        return replace(
            self, current=to, is_current_damaged=False, rolled_back=self.rolled_back | {self.current}
        )
