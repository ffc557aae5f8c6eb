"""Write the Compose stack's secrets to .env. Those that are there already are kept.

Usage: python3 deploy/make_env.py [FILE]
"""

from __future__ import annotations

import base64
import os
import re
import secrets
import sys
from pathlib import Path


def new_secrets() -> dict[str, str]:
    # Hexadecimal, because most of them stand in URLs.
    return {
        "ADMIN_PASSWORD": secrets.token_hex(12),
        "POSTGRES_PASSWORD": secrets.token_hex(24),
        "REDIS_PASSWORD": secrets.token_hex(24),
        "S3_ACCESS_KEY": secrets.token_hex(10),
        "S3_SECRET_KEY": secrets.token_hex(20),
        "API_SECRET_KEY": secrets.token_hex(32),
        "JWT_SECRET": secrets.token_hex(64),
        "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
    }


def complete(file: Path) -> list[str]:
    """Append the secrets that the file lacks, and return their names."""
    with open(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+", encoding="utf-8") as env:
        file.chmod(0o600)
        text = env.read()
        present = re.findall(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*\S", text, re.MULTILINE)
        missing = {name: value for name, value in new_secrets().items() if name not in present}
        if missing and text and not text.endswith("\n"):
            env.write("\n")
        env.writelines(f"{name}={value}\n" for name, value in missing.items())
    return list(missing)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / ".env"
    print(f"{target}: {len(complete(target))} secrets added. Log in as admin, with its ADMIN_PASSWORD.")
