"""Where the HTTP listener binds, and whom it lets in."""

from pydantic import Field

from reconiq.rpc.access import Credentials


class WebSettings(Credentials):
    host: str = Field("127.0.0.1", description="Any other address needs tokens_file or client_ca.")
    port: int = Field(8080, ge=0, le=65535, description="0 takes any free port.")
    allowed_hosts: list[str] = Field(
        [],
        description="Names that browsers may use, beside localhost. With credentials, none means any.",
    )
    requests_per_minute: int = Field(6000, gt=0, description="From one address, to one replica.")
    session_hours: float = Field(12, gt=0, description="How long a login lasts.")
