"""Patterns are Java's, as Databricks reads them. Here they are checked, and respelled for DuckDB's RE2."""

import re
import warnings

_PIECE = re.compile(r"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\u[0-9a-fA-F]{4}|\\k<\w+>|\\.|\(\?<(?=\w)|\[\^?|.", re.DOTALL)
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_SPACES = r" \t\n\x0b\f\r"
_END = rf"(?:\r\n|[{_LINE_ENDS}])?\z"  # Java's $ also matches before a last line break
_ONLY_JAVA = re.compile(r"\\([1-9GhHRvVXce]|k<.*|[pP]\{(?![A-Z][a-z]?\}).*)")


def pattern_error(pattern: str) -> str | None:
    """Python's parser judges it, once what only Java has is put in Python's terms."""
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        return "has a class such as [:alpha:], which Databricks reads as single letters"
    pieces = _PIECE.findall(pattern)
    shape = "".join("x" if piece.startswith("\\") else piece for piece in pieces)
    if re.search(r"\(\?[P#]", shape) or re.search(r"\{(?![0-9]+(,[0-9]*)?\})", re.sub(r"\[[^\]]*\]", "x", shape)):
        return "has a group or a repetition that Java's regular expressions lack"
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile("".join(map(_for_python, pieces)))
    except (re.error, OverflowError, RecursionError) as problem:
        if "global flags" not in str(problem) and "look-behind" not in str(problem):  # Java allows more of both
            return f"is not a regular expression: {getattr(problem, 'msg', 'it is too large')}"
    return None


def _for_python(piece: str) -> str:
    if piece.startswith("\\Q"):
        return re.escape(piece[2:].removesuffix("\\E"))
    if piece.startswith("\\x{"):
        return f"\\U{piece[3:-1]:0>8}"
    if piece == "(?<":
        return "(?P<"
    return "\\w" if piece == "\\z" or piece[:3] in ("\\p{", "\\P{") or _ONLY_JAVA.fullmatch(piece) else piece


def for_re2(pattern: str) -> str | None:
    """None if RE2 cannot be made to match the same text."""
    flags = re.match(r"\(\?[is]+\)", pattern)
    lead = flags[0] if flags else ""
    pieces = _PIECE.findall(pattern, len(lead))
    spelled, shape, in_set = [lead], "", False
    for piece in pieces:
        if _ONLY_JAVA.fullmatch(piece) or (in_set and piece in ("[", "[^", "\\S")):
            return None
        shape += piece if (piece == "&") == in_set and not piece.startswith("\\") else "x"
        spelled.append(_respelled(piece, in_set, dot_all="s" in lead))
        in_set = piece != "]" if in_set else piece in ("[", "[^")
    # Look-around, other flags, possessive repetition, intersection of sets, and text after the end.
    return None if re.search(r"\(\?(?!:|<x|<\w)|[*+?}]\+|&&|\$\)*[^|)]", shape) else "".join(spelled)


def _respelled(piece: str, in_set: bool, *, dot_all: bool) -> str:
    if piece.startswith("\\u"):
        return f"\\x{{{piece[2:]}}}"
    if in_set:
        return _SPACES if piece == "\\s" else piece
    if piece == "." and not dot_all:
        return f"[^{_LINE_ENDS}]"
    return {"$": _END, "\\Z": _END, "\\s": f"[{_SPACES}]", "\\S": f"[^{_SPACES}]", "(?<": "(?P<"}.get(piece, piece)
