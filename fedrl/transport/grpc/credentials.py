"""A federation's certificate and tokens: one file for the server, and one for each site."""

import ipaddress
import json
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fedrl.errors import InputError

FORMAT = 1
_VALID_DAYS = 825
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def digest(token: str) -> str:
    """The server keeps only these, so its file cannot be used to pose as a site."""
    return sha256(token.encode()).hexdigest()


def write_credentials(names: Sequence[str], hosts: Sequence[str], folder: Path) -> dict[str, Any]:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is occupied. Choose another directory.")
    certificate, key = _self_signed(list(dict.fromkeys([*hosts, *_LOOPBACK])))
    tokens = {name: secrets.token_urlsafe(32) for name in names}
    folder.mkdir(0o700, parents=True, exist_ok=True)

    def write(name: str, **content: Any) -> str:
        with os.fdopen(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump({"format": FORMAT, "certificate": certificate, **content}, file, indent=2)
        return str(folder / name)

    return {
        "server": write(
            "server.json", key=key, sites={name: digest(token) for name, token in tokens.items()}
        ),
        "sites": {
            name: write(f"site-{quote(name, safe='')}.json", token=token) for name, token in tokens.items()
        },
    }


def read_credentials(path: str | PathLike[str], role: str) -> dict[str, Any]:
    wanted: Any = {
        "server": {"certificate": str, "key": str, "sites": dict},
        "site": {"certificate": str, "token": str},
    }[role]
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the credentials {path}: {error.strerror}.") from None
    except ValueError:
        content = None
    if not (
        isinstance(content, dict) and all(isinstance(content.get(key), kind) for key, kind in wanted.items())
    ):
        raise InputError(f"{path} is not a {role}'s file from `fedrl credentials`.")
    if content.get("format") != FORMAT:
        raise InputError(f"{path} is from another version of fedrl.")
    return content


def _self_signed(hosts: Sequence[str]) -> tuple[str, str]:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def named(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            if not host or set(host) & set(":/ ") or not host.isascii():
                raise InputError(
                    f"--host takes a host's name or address, with no port, not {host!r}."
                ) from None
            return x509.DNSName(host)

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedrl federation")])
    period = now - timedelta(days=1), now + timedelta(days=_VALID_DAYS)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *period)
        .add_extension(x509.SubjectAlternativeName([named(host) for host in hosts]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), private.decode()
