"""Text that has broken other tools' SQL."""

from hypothesis import strategies as st

PIECES = [
    *"'\"`\\%_${};:,.-?#/* \n\r\t\x00\x1a\x1b\x7f\u2028\u202eanrtb0uUZé中🙂",
    *("''", "\\'", "\\\\", "${", "${x}", "${env:HOME}", "$\\{", "\\u0041", "\\101", "--", "/*", "*/", "r'", "##["),
]

awkward_text = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
