"""Who is making a change, as the history of decisions names them."""

from typing import Annotated

from fastapi import Depends, Form, Request

from reconiq.web.access import CERTIFICATE, person_of


def actor(request: Request, by: Annotated[str, Form(max_length=120)] = "") -> str:
    """The name on the person's token.

    If it has none, this is the name that they typed or the address that they came from. A client certificate is
    named beside that and not in its place, because a proxy presents one certificate for all its users.
    """
    if (person := person_of(request)) and person.name:
        return person.name
    address = request.client.host if request.client else "an unknown address"
    name = " ".join(by.split()) or f"someone at {address}"
    certificate = request.scope["state"].get(CERTIFICATE)
    return f"{name} (certificate {certificate})" if certificate else name


Actor = Annotated[str, Depends(actor)]
