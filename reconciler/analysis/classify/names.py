"""Judges columns by name, type and comment. A name holds what its last noun says: `email_status` is a status."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from reconciler.analysis.classify import vocabulary as known
from reconciler.model.types import family_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FIRST_PHRASE = re.compile(r"[.,;:(\n]| (?:for|to|in|at|on|as|by|from|that|which|when|where|with|used|if) ")
_PARTS = dict.fromkeys((*known.ADDRESS_PARTS, known.ADDRESS_LINE), "address")
_TERMS = known.OF_PEOPLE | _PARTS | known.USUALLY | known.PERSONAL
_ENDINGS = frozenset(term[start:] for term in _TERMS for start in range(len(term)))  # most names have none
_MOST_WORDS_IN_A_TERM = 4
_MOST_WORDS_IN_A_PHRASE = 6
_TEXT = frozenset({"string", "binary", "variant", "map"})
_DIGITS = _TEXT | {"int", "bigint", "decimal"}
_NUMBERS = _DIGITS | {"smallint", "tinyint", "float", "double"}
_HELD_IN = {
    "name": _TEXT,
    "email": _TEXT,
    "birth_date": _NUMBERS | {"date", "timestamp", "timestamp_ntz"},
    **dict.fromkeys(("address", "financial", "health", "other"), _NUMBERS),
}


class About(Enum):
    PEOPLE = auto()
    ADDRESSES = auto()
    THINGS = auto()


class Guess(NamedTuple):
    pii_type: str
    reason: str
    by_name_alone: bool = False  # then a later column of that name is likely personal too


class _Reading(NamedTuple):
    term: str
    about: About | None  # what the words before the term name
    is_bare: bool  # there are none
    by_comment: bool = False


def guesses(holder: str, columns: Sequence[tuple[str, str, str]]) -> Iterator[tuple[int, Guess]]:
    """Takes each name, type and comment in a table or a struct, and gives the positions of the personal ones."""
    read = [
        (at, reading)
        for at, (name, data_type, comment) in enumerate(columns)
        if (reading := _of_column(name, data_type) or (comment and _of_comment(name, data_type, comment)))
    ]
    if not read:
        return
    about = _subject(holder)
    own = [reading.term for _, reading in read if reading.is_bare]
    has_person = about is not About.THINGS and any(term in known.PERSONAL or _TERMS[term] == "email" for term in own)
    has_address = any(
        known.USUALLY.get(reading.term) == "address" and (reading.about or about) is not About.THINGS
        for _, reading in read
    )
    for at, (term, whose, is_bare, by_comment) in read:
        pii_type, is_part = _TERMS[term], term in known.ADDRESS_PARTS
        reason = f"its {'comment' if by_comment else 'name'} says '{term}'"
        if whose is About.THINGS or (term == known.ADDRESS_LINE and about is not About.ADDRESSES):
            continue
        if term in known.PERSONAL or whose is About.PEOPLE or (whose is About.ADDRESSES and is_part):
            yield at, Guess(pii_type, reason + " of a person" * (term not in known.PERSONAL), not by_comment)
        elif about is About.THINGS:
            continue
        elif term in known.USUALLY:
            yield at, Guess(pii_type, reason, not by_comment)
        elif is_part and has_address:
            yield at, Guess(pii_type, f"{reason}, beside an address")
        elif is_bare and about in (About.PEOPLE, About.ADDRESSES):
            yield at, Guess(pii_type, f"{reason}, in '{holder}'")
        elif is_bare and has_person:
            yield at, Guess(pii_type, f"{reason}, beside other personal data")


@lru_cache(maxsize=1 << 16)  # tables repeat their columns
def _of_column(name: str, data_type: str) -> _Reading | None:
    reading = _read(_words(name))
    return reading if reading and _fits(reading, data_type) else None


def _of_comment(name: str, data_type: str, comment: str) -> _Reading | None:
    """A comment's first phrase is read as a name. It cannot make a key or a flag personal."""
    reading = _of_phrase(_FIRST_PHRASE.split(comment.lower(), 1)[0])
    if not reading or not _fits(reading, data_type):
        return None
    words = _words(name)
    return None if words[-1:] in (["id"], ["key"]) or not known.NOT_THE_VALUE.isdisjoint(words) else reading


@lru_cache(maxsize=1 << 16)
def _of_phrase(phrase: str) -> _Reading | None:
    words = [word for word in _words(phrase) if word not in ("the", "a", "an", "s", "this")]
    reading = _read(words) if len(words) <= _MOST_WORDS_IN_A_PHRASE else None
    return reading and reading._replace(by_comment=True)


def _fits(reading: _Reading, data_type: str) -> bool:
    return family_of(data_type) in _HELD_IN.get(_TERMS[reading.term], _DIGITS)


def _read(words: list[str]) -> _Reading | None:
    if _ENDINGS.isdisjoint(words) or not known.NOT_THE_VALUE.isdisjoint(words):
        return None
    for start in range(len(words)):  # the longest term first
        for end in range(min(start + _MOST_WORDS_IN_A_TERM, len(words)), start, -1):
            term = "".join(words[start:end])
            if term in _TERMS:
                before, after = words[:start], words[end:]
                if known.FILLERS.issuperset(after) and "".join(before[-2:]) not in known.COUNTING:
                    return _Reading(term, _about(before), not before)
                # Romance languages, and some English, put the noun first: `nome_cliente`, `name_of_customer`.
                rest = [word for word in after if word not in known.LINKS]
                if not before and len(rest) == 1 and _about(rest) is About.PEOPLE:
                    return _Reading(term, About.PEOPLE, is_bare=False)
    return None


def _about(words: Sequence[str]) -> About | None:
    """By the last one, so `customer_company_name` is a company's and `company_contact_name` a person's."""
    last = next((word for word in reversed(words) if word in known.OF_A_PERSON or word not in known.FILLERS), "")
    if last in known.PEOPLE or last in known.OF_A_PERSON:
        return About.PEOPLE
    if last in ("location", "locations"):
        return About.ADDRESSES if _about(words[:-1]) is About.PEOPLE else About.THINGS
    if last in known.ADDRESSES:
        return About.THINGS if _about(words[:-1]) is About.THINGS else About.ADDRESSES
    return About.THINGS if last in known.THINGS else None


@lru_cache(maxsize=1 << 14)
def _subject(holder: str) -> About | None:
    words = [word for word in map(_singular, _words(holder)) if word not in known.TABLE_FILLERS]
    is_ledger = "." not in holder and not known.OF_A_PERSON.isdisjoint(words[-1:])  # a table `billing`, not a struct
    return None if is_ledger else _about(words)


def _singular(word: str) -> str:
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    nouns = (known.PEOPLE, known.THINGS, known.ADDRESSES, known.TABLE_FILLERS)
    return next((form for form in forms if any(form in each for each in nouns)), word)


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.replace("ß", "ss")).encode("ascii", "ignore").decode()
    return [part for word in _WORD.findall(text) for part in _parted(word.lower())]


@lru_cache(maxsize=1 << 16)
def _parted(word: str) -> tuple[str, ...]:
    """Only into words that are all known, so that `hotel` holds no `tel`."""
    if word not in _TERMS and word not in known.JOINED:
        for cut in range(2, min(len(word) - 1, 20)):
            first = word[:cut]
            if first in known.JOINED or first in _TERMS:
                rest = _parted(word[cut:])
                if all(each in _TERMS or each in known.JOINED for each in rest):
                    return (first, *rest)
        if word in ("emails", "phones", "addresses", "numbers"):
            return (word.removesuffix("es" if word == "addresses" else "s"),)
    return (word,)
