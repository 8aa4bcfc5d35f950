"""Matching the words that scanners and operators write into headers, and joining our own."""

import re


def whole_words(pattern: str) -> re.Pattern[str]:
    """Match in any case, but not inside a longer word: "epilepsy" is not "EPI".

    Digits and underscores count as gaps between words, since sequence names are written with them.
    """
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


def listed(parts: list[str]) -> str:
    """The parts as one phrase, such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def plain(text: str | None) -> str:
    """The text in lower case with single spaces, so that two spellings compare equal."""
    return " ".join((text or "").casefold().split())
