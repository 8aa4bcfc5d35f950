"""What a rater said of one pair."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from reconiq.errors import InvalidInput

LONGEST_RATER = 60  # characters in a rater's name


class Choice(StrEnum):
    LEFT = "left"
    RIGHT = "right"
    TIE = "tie"


@dataclass(frozen=True)
class Vote:
    """`ballot` is the id of the showing, and `swapped` is true if the pair's second image was on the left."""

    ballot: str
    pair_id: str
    rater: str
    swapped: bool
    choice: Choice
    voted_at: datetime | None

    @property
    def preference(self) -> int:
        """1 for the pair's first image, −1 for its second and 0 for a tie, whichever side each was on."""
        if self.choice == Choice.TIE:
            return 0
        return 1 if (self.choice == Choice.LEFT) != self.swapped else -1


def spelling(text: str) -> str:
    """One spelling for a rater, however the name was capitalised, spaced or autocorrected."""
    name = " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").lower().split())
    # A table of votes has an apostrophe before a name that a spreadsheet would take for a formula.
    return re.sub(r"^'+(?=[=+@-])", "", name)


def rater_name(text: str) -> str:
    """The `spelling` of a name that can be stored."""
    name = spelling(text)
    if not (re.search(r"\w", name) and len(name) <= LONGEST_RATER and name.isprintable()):
        raise InvalidInput(
            f"a rater's name holds a letter or digit and is 1 to {LONGEST_RATER} printable characters"
        )
    return name
