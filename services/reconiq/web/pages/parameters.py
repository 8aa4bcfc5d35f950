"""The parameter types that the pages' handlers share: the store of results, and common form fields."""

from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import BeforeValidator, Field

from reconiq.database.schema import LARGEST_ID
from reconiq.fleet.store import ResultStore

T = TypeVar("T")


async def _store(request: Request) -> ResultStore:
    return request.app.state.store


Store = Annotated[ResultStore, Depends(_store)]
Id = Annotated[int, Field(gt=0, le=LARGEST_ID)]
Uid = Annotated[str, Field(pattern=r"^[^\x00]+$")]  # PostgreSQL refuses a NUL
# An optional form field. Browsers send an unfilled field as an empty string, which is read as None.
Blank = Annotated[T | None, BeforeValidator(lambda text: text or None)]
