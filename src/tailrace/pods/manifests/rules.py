"""What Kubernetes accepts as a name, a label or a key. The patterns suit both `re` and Arrow."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass

from tailrace.sdk.errors import shown

_PART = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DOTTED = rf"{_PART}(?:\.{_PART})*"
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_ENDS = "with a letter or digit at each end"


@dataclass(frozen=True)
class Rule:
    subject: str
    pattern: str
    longest: int
    characters: str

    @property
    def cause(self) -> str:
        """Completes "'the value' ..."."""
        return f"is not a valid {self.subject}: use at most {self.longest} {self.characters}"

    def allows(self, text: str) -> bool:
        return len(text) <= self.longest and bool(re.fullmatch(self.pattern, text))

    def check(self, text: str) -> str:
        if not self.allows(text):
            raise ValueError(f"{shown(text)} {self.cause}")
        return text


NAME = Rule("name", _DOTTED, 253, f"lower-case letters, digits, '-' and '.', {_ENDS}")
# A node's name is also the value of its hostname label.
NODE_NAME = Rule("node name", _DOTTED, 63, NAME.characters)
NAMESPACE = Rule("namespace", _PART, 63, f"lower-case letters, digits and '-', {_ENDS}")
LABEL_VALUE = Rule("label value", f"(?:{_WORD})?", 63, f"letters, digits, '-', '_' and '.', {_ENDS}")
# A queue's name is also the value of a label.
QUEUE = Rule("queue name", _DOTTED, 63, NAME.characters)
# A job's name is also the label of its gang.
JOB_NAME = Rule("job name", _DOTTED, 63, NAME.characters)
IMAGE = Rule("image", "[!-~]+", 512, "ASCII characters, with no spaces")
_KEY_NAME = Rule("key", _WORD, 63, f"{LABEL_VALUE.characters}, perhaps after a domain and '/'")


def as_label(text: str) -> str:
    """A valid label value. Where letters are lost, a digest keeps different texts apart."""
    kept = re.sub("[^-A-Za-z0-9_.]+", "-", text).strip("-_.")
    if kept and text.isascii() and len(kept) <= LABEL_VALUE.longest:
        return kept
    return f"{kept[:50].rstrip('-_.')}-{hashlib.sha256(text.encode()).hexdigest()[:10]}".lstrip("-")


def check_key(key: str) -> str:
    """The key of a label or an annotation, such as `team` or `example.com/team`."""
    domain, slash, name = key.rpartition("/")
    if slash:
        NAME.check(domain)
    _KEY_NAME.check(name)
    return key


def check_extended_resource(name: str) -> str:
    if "/" not in name or "kubernetes.io/" in name or name.startswith("requests."):
        raise ValueError(f"{shown(name)} is not an extended resource, such as nvidia.com/gpu")
    return check_key(name)
