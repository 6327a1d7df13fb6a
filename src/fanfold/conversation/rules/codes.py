"""Words with a digit in them, as ids, PINs and card numbers are."""

import re

_WORD = re.compile(r"\w+(?:[-/.]\w+)*")


def find_codes(text: str) -> list[str]:
    """Find each code once, in order.

    Groups with one space between, as in a card number, are one.
    """
    spans: list[tuple[int, int]] = []
    joins = False
    for word in _WORD.finditer(text):
        start, end = word.span()
        if any(map(str.isdecimal, word[0])):
            grouped = end - start > 1
            if joins and grouped and text[spans[-1][1] : start] == " ":
                start = spans.pop()[0]
            spans.append((start, end))
            joins = grouped
        else:
            joins = False
    return list(dict.fromkeys(text[start:end] for start, end in spans))
