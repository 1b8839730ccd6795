"""One wrong field in an otherwise sound document."""

from hypothesis import strategies as st

_DELETE = object()
_WRONG = [None, "", "a.b.c", "``.``.``", "x:1", "(", 7, -1, 1.0, True, [], {}, [None], [[]], {"a": None}, _DELETE]


def _places_in(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from _places_in(value)


def mangle(document, data):
    holder, key = data.draw(st.sampled_from(list(_places_in(document))))
    value = data.draw(st.sampled_from(_WRONG))
    if value is _DELETE:
        del holder[key]
    else:
        holder[key] = value
    return document
