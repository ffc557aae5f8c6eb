"""A limit on one figure of a dataset. The settings' `checks` are these, and a pipeline may bring its own."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from tailrace.sdk.options import Model


class Limit(Model):
    figure: str
    #: One of the dataset's SQL tables. The figure is then a column, and every row must meet the bounds.
    table: str | None = None
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    #: The largest change against the median of the last seven good days, as a share of that median.
    max_change: FiniteFloat | None = Field(default=None, ge=0)
    against: Literal["weekday"] | None = None  #: Take that median over the same day of the week.
    action: Literal["hold", "warn"] = "hold"

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is None and self.max is None and self.max_change is None:
            raise ValueError(f"the check of {self.figure} needs a min, a max or a max_change")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"the check of {self.figure} has a min above its max")
        if self.against and self.max_change is None:
            raise ValueError(f"the check of {self.figure} has against, which only a max_change uses")
        if self.table and self.max_change is not None:
            raise ValueError(
                f"the check of {self.figure} names a table, whose rows can have only a min and a max"
            )
        return self
