"""The tokens file. Each line is `TOKEN ROLE NAME`, or a bare token, which is an administrator's.

A line that cannot be understood admits nobody, and leaves the other lines in force. No message quotes a line,
since any word of it may be a secret.
"""

import codecs
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from reconiq import logs
from reconiq.errors import InvalidInput, Misconfigured, Unavailable
from reconiq.rpc.access import read_secret
from reconiq.rpc.people import Person, Role, Unauthenticated

SHORTEST_TOKEN = 16
LONGEST_NAME = 60  # characters, as for the name of a rater

# This matches quoted text, a comment or a word. After a word, # needs spaces around it, so "Rater #2" is a name.
_FIELD = re.compile(r'"([^"]*)"|^#.*|(?<=\s)#(?:\s.*|$)|([^\s,;]+)')
_INVISIBLE = re.compile("[\ufeff\u200b]")  # a byte order mark, or a zero-width space that was pasted in
# A line such as TOKEN:rater:Ann must not pass for one long bare token.
_JOINED_ROLE = re.compile(rf"(^|[:|=])({'|'.join(Role)})($|[:|=])", re.IGNORECASE)
_FORM = "write the token, its role and a name, with spaces between them"

log = logs.get_logger(__name__)


@dataclass
class Listing:
    """What a tokens file says.

    people: the holder of each usable token, in the file's order.
    faults: a sentence for each line that was skipped.
    answers: by digest, the holder of a usable token, or the fault of the line that a skipped token is on.
    """

    people: dict[str, Person] = field(default_factory=dict, repr=False)
    faults: list[str] = field(default_factory=list)
    answers: dict[bytes, Person | str] = field(default_factory=dict, repr=False)


def read_listing(path: Path) -> Listing:
    """Raises `Misconfigured` if the file cannot be read, or holds no usable token."""
    listing = Listing()
    for number, line in enumerate(_lines(read_secret(path, "the token file")), 1):
        if not (fields := [quoted or word for quoted, word in _FIELD.findall(line) if quoted or word]):
            continue
        token = fields[0]
        try:
            person = _holder(fields)
            if listing.answers.setdefault(_digest(token), person) != person:
                raise InvalidInput(
                    "its token is also on an earlier line that differs, so neither line counts"
                )
            listing.people[token] = person
        except InvalidInput as error:
            listing.faults.append(fault := f"line {number} of the token file is skipped: {error}")
            # The line may have been meant to lower the role of a token that another line lists, so that one goes too.
            for word in {token, *(each for each in fields if len(each) >= SHORTEST_TOKEN)}:
                listing.people.pop(word, None)
                listing.answers[_digest(word)] = fault
    if not listing.people:
        raise Misconfigured("; ".join(["the token file holds no usable token", *listing.faults[:3]]))
    return listing


def read_tokens(path: Path) -> list[str]:
    """The file's usable tokens. A client sends the first."""
    return list(read_listing(path).people)


def _lines(content: bytes) -> list[str]:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    # Zero bytes come from UTF-16 without a mark, which Windows PowerShell's >> appends to a file in any encoding.
    return [_INVISIBLE.sub("", _decoded(line)).strip() for line in content.replace(b"\0", b"").splitlines()]


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")


def _holder(fields: list[str]) -> Person:
    token, *rest = fields
    role = rest[0].lower() if rest else Role.ADMINISTRATOR
    name = " ".join(" ".join(rest[1:]).split())
    if role not in list(Role):
        raise InvalidInput(f"its second word is not one of the roles ({', '.join(Role)}); {_FORM}")
    if _JOINED_ROLE.search(token):
        raise InvalidInput(f"its token holds the name of a role; {_FORM}")
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("its token has a character that is not printable ASCII")
    if len(token) < SHORTEST_TOKEN:
        raise InvalidInput(
            f"its first word, the token, has fewer than {SHORTEST_TOKEN} characters (`openssl rand -hex 32` makes one)"
        )
    if name and not (any(map(str.isalnum, name)) and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InvalidInput(f"a name has a letter or digit, and at most {LONGEST_NAME} printable characters")
    return Person(Role(role), name or None)


def _digest(token: str) -> bytes:
    """Tokens are looked up by their digests, so that the time of a lookup says nothing about any of them."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def bearer(authorization: str) -> str:
    """The token in an Authorization header, or an empty string if it bears none."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Tokens:
    """A server's tokens file, read again when it changes so that tokens rotate without a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._failure = ""
        self._loaded = self._stamp(), self._read()

    @property
    def faults(self) -> list[str]:
        """The lines that were skipped when the file was last read."""
        return self._loaded[1].faults

    def holder(self, token: str) -> Person:
        """Whose token this is. Raises `Unauthenticated`, with the reason, if it is nobody's."""
        unknown = "that token is not on this server's list" if token else "a bearer token is needed"
        answer = self.listing().answers.get(_digest(token))
        if isinstance(answer, Person):
            return answer
        raise Unauthenticated(f"that token cannot be used, because {answer}" if answer else unknown)

    def listing(self) -> Listing:
        """Raises `Unavailable` while the file is unreadable or has no usable token, since it then admits nobody."""
        if (stamp := self._stamp()) is None or stamp != self._loaded[0]:
            try:
                self._loaded, self._failure = (stamp, self._read()), ""
            except Misconfigured as error:
                if self._failure != str(error):
                    log.error("no token is accepted", reason=str(error))
                self._failure = str(error)
                raise Unavailable(f"the server can accept no token: {error}") from error
        return self._loaded[1]

    def _stamp(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _read(self) -> Listing:
        listing = read_listing(self._path)
        for fault in listing.faults:
            log.warning("a token is not accepted", reason=fault)
        return listing
