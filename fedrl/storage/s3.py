"""The files below an s3:// address, through pyarrow.fs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from pyarrow import fs

from fedrl.errors import InputError
from fedrl.runtime.environment import exported

_URI = re.compile(r"s3://([\w.-]+(?:/[^?]*)?)", re.IGNORECASE)
_ENDPOINT = re.compile(r"https?://[^\s/@?]+/?")
_CHUNK_BYTES = 8 << 20
_HINTS = {
    "NETWORK_CONNECTION": "Check AWS_ENDPOINT_URL, and that the server is up.",
    "NO_SUCH_BUCKET": "Create the bucket first.",
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE|Token": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "Redirect|301|AuthorizationHeaderMalformed": "Set AWS_REGION to the bucket's region.",
}


class StorageError(InputError):
    """The server cannot be reached, or has refused a request."""


class _FileSystem(fs.S3FileSystem):  # type: ignore[misc]
    """Pickles without credentials, since Tune stores its pickles. Each process finds its own."""

    def __init__(self, endpoint: str | None, region: str) -> None:
        self._arguments = endpoint, region
        # Unless told not to, the AWS SDK asks the cloud metadata address for a region and credentials.
        switch = "AWS_EC2_METADATA_DISABLED"
        with exported({switch: os.environ.get(switch) or "true"}):
            super().__init__(
                endpoint_override=endpoint,
                region=region,
                connect_timeout=2,
                request_timeout=5,  # of silence, however long the transfer
                allow_delayed_open=True,  # a small file takes one request
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


class Prefix:
    """Names are relative, with slashes. An object appears whole or not at all."""

    def __init__(self, uri: str) -> None:
        match = _URI.fullmatch(uri)
        if not match or not _plain(match[1].rstrip("/")):  # not quoted, as it may hold a secret
            raise InputError(
                "An S3 address is s3://BUCKET/PATH, with no credentials, options or empty parts. "
                "The endpoint and the credentials come from the AWS_* variables."
            )
        self.path = match[1].rstrip("/")
        self.uri = f"s3://{self.path}"
        self._endpoint = _setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if self._endpoint and not _ENDPOINT.fullmatch(self._endpoint):
            raise InputError("AWS_ENDPOINT_URL must be http://HOST[:PORT] or https://HOST[:PORT].")
        region = _setting("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        self.filesystem = _FileSystem(self._endpoint and self._endpoint.rstrip("/"), region)

    def files(self, recursive: bool = True) -> dict[str, float]:
        """When each was written, in seconds on the server's clock."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        with self._explained("read"):
            found = self.filesystem.get_file_info(selector)
        times = {file.path[len(self.path) + 1 :]: file.mtime_ns / 1e9 for file in found if file.is_file}
        return {name: time for name, time in times.items() if _plain(name)}

    def download(self, name: str, target: Path) -> None:
        """Raises FileNotFoundError if there is no such object."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            self._explained("read", passing=FileNotFoundError),
            self.filesystem.open_input_stream(f"{self.path}/{name}", compression=None) as source,
            target.open("wb") as file,
        ):
            copyfileobj(source, file, _CHUNK_BYTES)

    def write(self, name: str, content: bytes) -> None:
        with (
            self._explained("write to"),
            self.filesystem.open_output_stream(f"{self.path}/{name}", compression=None) as stream,
        ):
            stream.write(content)

    def delete(self, name: str) -> None:
        with self._explained("write to"), suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.path}/{name}")

    @contextmanager
    def _explained(self, verb: str, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except OSError as error:
            cause = " ".join(str(error).rpartition("AWS Error ")[2].split()).rstrip(".")
            hint = next((text for sign, text in _HINTS.items() if re.search(sign, cause)), "")
            server = f" at {self._endpoint}" if self._endpoint else ""
            raise StorageError(f"Cannot {verb} {self.uri}{server}: {cause}. {hint}".strip()) from error


def _plain(name: str) -> bool:
    """A key may be anything, but only such a name is safe as a path below a folder."""
    return {"", ".", ".."}.isdisjoint(name.split("/"))


def _setting(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
