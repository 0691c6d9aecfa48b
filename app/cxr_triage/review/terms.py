"""The terms that a case is found by, spelt so that letter case and accents do not matter.

They are bytes, which both databases order alike whatever their locale; a prefix is then a range.
"""

import re
import unicodedata
from typing import Any, Literal

Kind = Literal["name", "id", "accession", "day", "reason", "sender"]

MAX_NAME_WORDS = 12
# Letters that Unicode does not take apart, and apostrophes: O'Brien is one word.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i", "'": "", "\N{RIGHT SINGLE QUOTATION MARK}": ""}
)


def fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M").strip()


def split_name(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(name))[:MAX_NAME_WORDS]


def term(kind: Kind, text: str) -> bytes:
    # A sender is chosen from a list, not typed. The cut keeps a term within what can be indexed.
    return f"{kind}:{text if kind == 'sender' else fold(text)}".encode()[:1024]


def list_terms(case: Any) -> list[dict[str, Any]]:
    """The rows of `search_terms` for a `Case`, or for a row with the same attributes."""
    name = case.patient_name or (None if case.patient_id else case.file_name) or ""
    facts: list[tuple[Kind, str | None]] = [
        ("id", case.patient_id),
        ("accession", case.accession_number),
        ("day", (case.studied_at or case.received_at).date().isoformat()),
        ("sender", case.sender),
    ]
    terms = {term(kind, text) for kind, text in facts if text}
    terms |= {term("name", word) for word in split_name(name)}
    terms |= {term("reason", reason["code"]) for reason in case.reasons}
    return [{"term": t, "received_at": case.received_at, "case_id": case.id} for t in sorted(terms)]
