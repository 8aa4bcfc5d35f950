"""Who is making a change, as the history of decisions names them."""

from typing import Annotated

from fastapi import Depends, Form, Request


def actor(request: Request, by: Annotated[str, Form(max_length=120)] = "") -> str:
    """The name that the person typed or, failing that, the address that they came from. A token names nobody."""
    return (
        " ".join(by.split())
        or f"someone at {request.client.host if request.client else 'an unknown address'}"
    )


Actor = Annotated[str, Depends(actor)]
