"""How each store's driver reads an object's version, and writes only if that is still the current one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tailrace.sdk.storage.object_stores import AZURE_SCHEMES, GOOGLE_SCHEMES, S3_SCHEMES

if TYPE_CHECKING:
    from upath import UPath

_WRITERS_KEY = "tailrace-writers"


@dataclass(frozen=True)
class Version:
    #: The ETag, or on Google's store the generation. None stands for a missing object.
    tag: str | None = None
    #: A random id for each of the latest updates, newest first. Only S3 objects keep them.
    writers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Driver:
    #: Raises FileNotFoundError if the object is missing.
    version: Callable[[UPath], Version]
    #: Writes if the object still has the version's tag, and stores the version's writers with it.
    put_if: Callable[[UPath, bytes, Version], None]


def _s3_version(target: UPath) -> Version:
    bucket, _, key = target.path.partition("/")
    head = target.fs.call_s3("head_object", Bucket=bucket, Key=key)
    metadata = {name.lower(): value for name, value in head.get("Metadata", {}).items()}
    # Ceph refuses a matching ETag unless its quotes are removed.
    return Version(head.get("ETag", "").strip('"'), tuple(metadata.get(_WRITERS_KEY, "").split()))


def _s3_put_if(target: UPath, data: bytes, version: Version) -> None:
    bucket, _, key = target.path.partition("/")
    condition = {"IfNoneMatch": "*"} if version.tag is None else {"IfMatch": version.tag}
    metadata = {_WRITERS_KEY: " ".join(version.writers)} if version.writers else {}
    # Always one request: s3fs and Ceph both drop the condition from an upload that has several parts.
    target.fs.call_s3("put_object", Bucket=bucket, Key=key, Body=data, Metadata=metadata, **condition)


def _azure_put_if(target: UPath, data: bytes, version: Version) -> None:
    from azure.core import MatchConditions

    if version.tag is None:
        target.fs.pipe_file(target.path, data, mode="create")
    else:
        target.fs.pipe_file(
            target.path, data, etag=version.tag, match_condition=MatchConditions.IfNotModified
        )


def _google_put_if(target: UPath, data: bytes, version: Version) -> None:
    try:
        target.fs.pipe_file(target.path, data, if_generation_match=int(version.tag or 0))
    except OSError as error:
        # This error holds no HTTP status. It is matched by name, since older releases of gcsfs lack it.
        if type(error).__name__ == "GenerationMismatchError":
            raise FileExistsError(target.path) from error
        raise


def _version_under(key: str) -> Callable[[UPath], Version]:
    return lambda target: Version(target.fs.info(target.path)[key])


#: By the scheme of the URL.
DRIVERS = {
    **dict.fromkeys(S3_SCHEMES, Driver(_s3_version, _s3_put_if)),
    **dict.fromkeys(AZURE_SCHEMES, Driver(_version_under("etag"), _azure_put_if)),
    **dict.fromkeys(GOOGLE_SCHEMES, Driver(_version_under("generation"), _google_put_if)),
}
