"""Ray's Jobs API over HTTP.

Ray's own client lets environment variables override its address, and waits for ever.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from fedrl.errors import InputError, RunError

_CONNECT_SECONDS = 4
_GREETING_SECONDS = 8
_REPLY_SECONDS = 120
_DOWNLOAD_SECONDS = 86_400


class UnreachableError(InputError):
    """No whole reply came."""


class Client:
    """Making one checks the address and the token."""

    def __init__(self, address: str | None) -> None:
        self.url = _url(address)
        self._token = _token()
        self._http = requests.Session()
        # A proxy could not reach this machine's ports, and would see the token.
        self._http.trust_env = urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1")
        self._http.auth = self._signed
        try:
            self.ray_version: str = self.call("GET", "/api/version", seconds=_GREETING_SECONDS)["ray_version"]
        except (RunError, LookupError, TypeError):
            raise InputError(
                f"What answers at {self.url} is not Ray's Jobs API, whose port is often 8265."
            ) from None

    def call(self, method: str, path: str, **options: Any) -> Any:
        """The reply's JSON, or None if there is no such thing."""
        with self._reply(method, path, **options) as reply:
            try:
                return None if reply.status_code == 404 else reply.json()
            except requests.JSONDecodeError:
                raise RunError(f"The reply from {self.url}{path} is not JSON.") from None

    def python_version(self) -> str | None:
        """None if the cluster's dashboard does not tell."""
        reply = self.call("GET", "/api/v0/cluster_metadata") or {}
        version: str | None = reply.get("data", {}).get("pythonVersion")
        return version

    def upload(self, name: str, archive: Callable[[], Path]) -> str:
        """Make a zip file and store it on the cluster, unless one of that name is there. Returns its URI."""
        package = f"_ray_pkg_{name}.zip"
        with self._reply("GET", f"/api/packages/gcs/{package}") as reply:
            missing = reply.status_code == 404
        if missing:
            with archive().open("rb") as file, self._reply("PUT", f"/api/packages/gcs/{package}", data=file):
                pass
        return f"gcs://{package}"

    def download(self, node: str, name: str, target: Path) -> None:
        """Copy a file from a node's log directory, a piece at a time."""
        query = {"node_id": node, "filename": name, "lines": -1, "timeout": _DOWNLOAD_SECONDS}
        with self._reply("GET", "/api/v0/logs/file", params=query, stream=True) as reply:
            if reply.status_code == 404:
                raise RunError(f"The dashboard at {self.url} serves no files from its nodes.")
            with target.open("wb") as file:
                file.writelines(reply.iter_content(2**20))

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    @contextmanager
    def _reply(
        self, method: str, path: str, seconds: float = _REPLY_SECONDS, **options: Any
    ) -> Iterator[requests.Response]:
        # The first limit also holds while a body is sent.
        timeout = (seconds if "data" in options else _CONNECT_SECONDS, seconds)
        try:
            with self._http.request(
                method, self.url + path, timeout=timeout, allow_redirects=False, **options
            ) as reply:
                self._check(reply)
                yield reply
        except requests.RequestException as error:
            raise UnreachableError(
                f"Cannot reach Ray's Jobs API at {self.url}: {_cause(error)}. "
                "The address is that of the head's dashboard, often on port 8265."
            ) from None
        finally:
            self._http.close()

    def _check(self, reply: requests.Response) -> None:
        advice = "Set RAY_AUTH_TOKEN to the cluster's token."
        match reply.status_code:
            case 200 | 404:
                return
            case 401 if self._token:
                raise InputError(f"The cluster at {self.url} takes no token. Set RAY_AUTH_MODE=disabled.")
            case 401:
                raise InputError(f"The cluster at {self.url} needs a token. {advice}")
            case 403:
                raise InputError(f"The cluster at {self.url} refused the token. {advice}")
            case 413:
                raise InputError(f"The upload is larger than {self.url}, or a proxy before it, takes.")
            case 502 | 503 | 504:
                raise UnreachableError(f"A proxy at {self.url} cannot reach Ray (HTTP {reply.status_code}).")
        cause = reply.text.strip().rpartition("\n")[2][:500]
        raise RunError(f"The cluster at {self.url} answered with HTTP {reply.status_code}: {cause}")


def _url(address: str | None) -> str:
    if address is None:
        exported = os.environ.get("RAY_ADDRESS", "")
        address = os.environ.get("RAY_API_SERVER_ADDRESS") or (
            exported if exported.startswith("http") else ""
        )
    url = (address if "://" in address else f"http://{address}").rstrip("/")
    try:
        parts = urlsplit(url)
        plain = not (parts.query or parts.fragment or "@" in parts.netloc)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return url
    except ValueError:
        pass
    # The address is not repeated, since it may hold a password.
    raise InputError("--address needs the URL of the cluster's dashboard, such as http://127.0.0.1:8265.")


def _token() -> str:
    """From where Ray looks for it, in Ray's order."""
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return ""
    token = os.environ.get("RAY_AUTH_TOKEN", "")
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    file = Path(named) if named else Path.home() / ".ray" / "auth_token"
    if not token and (named or file.exists()):
        try:
            token = file.read_text(errors="replace")
        except OSError as error:
            raise InputError(f"Cannot read the token in {file}: {error.strerror}.") from None
    if not re.fullmatch(r"[ -~]*", token.strip()):
        raise InputError("The token should be one line of ASCII text.")
    return token.strip()


def _cause(error: BaseException) -> str:
    if isinstance(error, requests.Timeout):
        return "no answer in time"
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or "the reply is cut off, or is not HTTP"
