"""The terms that a case is found by, spelt so that letter case and accents do not matter.

They are bytes, which both databases order alike whatever their locale.
"""

import re
import unicodedata
from typing import Any, Literal

Kind = Literal["name", "id", "accession", "day", "reason", "sender"]

MAX_NAME_WORDS = 12
# With that, it keeps a name and its facets within what PostgreSQL can index.
MAX_WORD_LENGTH = 24
# A word is filed under its first bytes, so that the cases whose names begin alike lie together in
# order of arrival. Fewer than the shortest would begin a large share of all names.
STARTS = (3, 5)
# Letters that Unicode does not take apart, and apostrophes: O'Brien is one word.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i", "'": "", "\N{RIGHT SINGLE QUOTATION MARK}": ""}
)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower().translate(_PLAIN).strip()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M").strip()


def split_name(name: str) -> list[str]:
    return [word[:MAX_WORD_LENGTH] for word in re.findall(r"[^\W_]+", fold(name))[:MAX_NAME_WORDS]]


def term(kind: Kind, text: str) -> bytes:
    # A sender is chosen from a list, not typed. The cut keeps a term within what can be indexed.
    return f"{kind}:{text if kind == 'sender' else fold(text)}".encode()[:1024]


def list_starts(word: str) -> list[bytes]:
    """A word's terms, the longest last. One that is too short for a start is its own."""
    spelt = word.encode()
    starts = [spelt[:length] for length in STARTS if len(spelt) >= length]
    return [term("name", "") + start for start in starts or [spelt]]


def spell_facet(value: str) -> str:
    return f"|{value[:MAX_WORD_LENGTH]}|"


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
    terms |= {term("reason", reason["code"]) for reason in case.reasons}
    words = split_name(name)
    starts = {start for word in words for start in list_starts(word)}
    facets = (case.label, case.door, case.decision, case.sender)
    named = {
        "name": "".join(f" {word}" for word in words),
        "facets": "".join(spell_facet(value) for value in facets if value),
    }
    plain = {"received_at": case.received_at, "case_id": case.id, "name": None, "facets": None}
    return [plain | {"term": t} | (named if t in starts else {}) for t in sorted(terms | starts)]
