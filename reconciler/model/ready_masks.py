"""The masks that a function file can ask for by name. Their SQL never changes: that would replace live functions."""

from typing import NamedTuple

PARAMETER = "value"


class ReadyMask(NamedTuple):
    hides: str  # an expression of `value`, in which {type} stands for its type
    types: tuple[str, ...]  # the first is the default; with none, it takes any
    cases: tuple[tuple[str | None, str | None], ...]  # each a value, and what is shown of it


READY_MASKS = {
    "redact": ReadyMask("'***'", ("string",), (("Ada Lovelace", "***"), (None, "***"))),
    "hash": ReadyMask(
        "sha2(value, 256)",
        ("string",),
        (("abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"), (None, None)),
    ),
    "email_domain": ReadyMask(
        "CASE WHEN value RLIKE '^[^@ ]+@[A-Za-z0-9.-]+[.][A-Za-z]+$' "
        "THEN concat('***@', split_part(value, '@', 2)) ELSE '***' END",
        ("string",),
        (
            ("ada@example.com", "***@example.com"),
            ("ada.example.com", "***"),
            ("@ada.lovelace", "***"),
            ("ada@example.com, bob@example.com", "***"),
            (None, "***"),
        ),
    ),
    "last_four": ReadyMask(
        "CASE WHEN length(trim(value)) > 4 THEN concat('***', right(value, 4)) ELSE '***' END",
        ("string",),
        (("4111111111111234", "***1234"), ("1234", "***"), ("  1234", "***"), (None, "***")),
    ),
    "year_only": ReadyMask(
        "CAST(date_trunc('YEAR', value) AS {type})",
        ("date", "timestamp"),
        (("1985-12-10", "1985-01-01"), (None, None)),
    ),
    "null": ReadyMask("CAST(NULL AS {type})", (), (("1", None),)),
}
