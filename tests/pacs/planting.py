"""Made-up people, and the many ways in which an operator might type who they are."""

import unicodedata
from datetime import date, timedelta

# Each family name as the header has it, and then as it may be typed.
FAMILIES = [
    ("GARCIA", "García"),
    ("MUELLER", "Müller", "Muller"),
    ("Wałęsa", "Walesa", "Walensa"),
    ("SMITH", "JSmyth", "Smithj"),
    ("OBRIEN", "O'Brien", "O’Brien"),
    ("IVANOV", "Иванов", "Iwanow"),
    ("PAPADOPOULOS", "Παπαδόπουλος"),
    ("YAMADA", "山田太郎", "やまだ", "ﾔﾏﾀﾞ"),
    ("HADDAD", "حداد", "חדד"),
    ("NGUYEN", "Nguyễn"),
    ("SHARMA", "शर्मा"),
    ("KIM", "김민준"),
    ("WHITEHEAD", "Whitehead"),
    ("ARMSTRONG", "Armstrong"),
]
GIVEN = ["José", "Siobhán", "Øystein", "Chidi", "Tracy", "Martin", "Cora", "Arthur", "Zoë"]
GAPS = [" ", "-", ".", "/", "_", " - ", ", ", "\u00a0", "\u200b", "–", "·", ":", "  "]
DIGITS = ["0123456789"] * 4 + ["٠١٢٣٤٥٦٧٨٩", "０１２３４５６７８９"]
DATES = [
    "{d}{g}{m}{g}{Y}",
    "{Y}{g}{m:02}{g}{d:02}",
    "{m}{g}{d}{g}{y}",
    "{d:02}{m:02}{y}",
    "{d}{b}{y}",
    "{Y}年{m}月{d}日",
]
DATES += ["{d}th {B} {Y}", "{B} {d}, {Y}", "{d}{g}{b}{g}{y}", "{d} de marzo de {Y}", "{d}. März {y}"]


def person(rng, family):
    """The tags of a new patient, and everything that identifies them, as it might be typed."""
    given, born = rng.choice(GIVEN), date(1930, 1, 1) + timedelta(days=rng.randrange(25_000))
    number, accession = (
        f"{rng.choice(['', 'MRN', 'K'])}{rng.randrange(10**6, 10**9)}",
        f"A{rng.randrange(10**7, 10**8)}",
    )
    tags = {
        "PatientName": f"{family[0]}^{given}",
        "PatientID": number,
        "AccessionNumber": accession,
        "PatientBirthDate": f"{born:%Y%m%d}",
    }
    parts = {
        "d": born.day,
        "m": born.month,
        "Y": born.year,
        "y": f"{born:%y}",
        "b": f"{born:%b}",
        "B": f"{born:%B}",
    }
    typed = [
        _name(rng, rng.choice(family[1:])),
        _name(rng, given) + rng.choice([*GAPS, ""]) + _name(rng, rng.choice(family)),
        _number(rng, number),
        _number(rng, accession),
        rng.choice(DATES).format(g=rng.choice(GAPS), **parts),
    ]
    return tags, typed


def _name(rng, name):
    name = rng.choice([str, str.upper, str.lower])(name)
    if name.isascii() and name.isalpha() and rng.random() < 0.2:
        return rng.choice(GAPS).join(name)
    return unicodedata.normalize(rng.choice(["NFC", "NFD"]), name)


def _number(rng, number):
    size, gap = rng.choice([1, 2, 3, 4, 20]), rng.choice(GAPS)
    number = number.removeprefix("MRN").translate(str.maketrans(DIGITS[0], rng.choice(DIGITS)))
    return gap.join(number[at : at + size] for at in range(0, len(number), size))
