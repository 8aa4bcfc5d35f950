"""The roles that people have, and what each role may do. HTTP and gRPC share them."""

from dataclasses import dataclass
from enum import StrEnum

from reconiq.errors import ReconiqError


class Unauthenticated(ReconiqError):
    """The caller has no token or login that the server accepts."""


class Forbidden(ReconiqError):
    """The caller's role does not allow this. The message names the roles that do."""


class Role(StrEnum):
    RATER = "rater"
    VIEWER = "viewer"
    PHYSICIST = "physicist"
    ADMINISTRATOR = "administrator"


class Right(StrEnum):
    """A kind of thing to do. Every route and RPC needs one."""

    RATE = "rate"  # vote on pairs of images
    VIEW = "view"  # read results, charts, metrics, and other people's votes
    SCORE = "score"  # have images scored over gRPC
    DECIDE = "decide"  # answer alerts, reset baselines, rename, merge and retry
    ADMINISTER = "administer"  # destroy data, and see the faults of the tokens file


# The roles are not a ladder. A rater may not view, because scores and others' votes would unblind them. A viewer
# may not rate, because votes change the next model.
_ROLES = {
    Right.RATE: (Role.RATER, Role.PHYSICIST, Role.ADMINISTRATOR),
    Right.VIEW: (Role.VIEWER, Role.PHYSICIST, Role.ADMINISTRATOR),
    Right.SCORE: (Role.PHYSICIST, Role.ADMINISTRATOR),
    Right.DECIDE: (Role.PHYSICIST, Role.ADMINISTRATOR),
    Right.ADMINISTER: (Role.ADMINISTRATOR,),
}


@dataclass(frozen=True)
class Person:
    """Whoever is calling, who may be a program. `name` is None unless their token has one."""

    role: Role
    name: str | None = None

    def may(self, right: Right) -> bool:
        return self.role in _ROLES[right]

    def require(self, right: Right) -> None:
        if not self.may(right):
            *others, last = _ROLES[right]
            needed = f"{', '.join(others)} or {last}" if others else last
            raise Forbidden(f"this needs the role of {needed}, and your token has the role of {self.role}")
