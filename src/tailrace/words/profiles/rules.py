"""Whether profiles were made under the same rules, so that their words can be added up or compared."""

from __future__ import annotations

from collections.abc import Sequence

from tailrace.sdk import InputError
from tailrace.sdk.doubts import Doubt
from tailrace.words.profiles.summary import Profile


def check_same_tokenizer(profiles: Sequence[Profile]) -> None:
    for other in profiles:
        first = profiles[0]
        if other.summary.rules != first.summary.rules:
            raise InputError(
                other.folder,
                f"made with the {other.summary.rules}, and {first.folder} with the {first.summary.rules},"
                " so their words differ. Profile one of them again.",
            )


def unicode_versions(profiles: Sequence[Profile]) -> list[str]:
    return sorted(
        {version for profile in profiles for version in profile.summary.unicode_version.split(", ")}
    )


def doubts_about_tables(profiles: Sequence[Profile]) -> list[Doubt]:
    if len({profile.summary.unicode_version for profile in profiles}) == 1:
        return []
    versions = ", ".join(unicode_versions(profiles))
    cause = f"the profiles used different Unicode tables or dictionaries ({versions}), so some words differ."
    return [Doubt("unicode-versions", f"{cause} Profile the older ones again.")]
