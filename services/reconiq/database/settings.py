"""The settings of the database that holds the results."""

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class DatabaseSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: SecretStr | None = Field(
        None, description="`postgresql://user@host/name`; an SQLite file in the data folder if unset."
    )
    password: SecretStr | None = Field(None, description="PostgreSQL's password, if it is not in the URL.")
    migrate: bool = Field(True, description="Upgrade the schema on start, not wait for `reconiq migrate`.")
    picture_days: float | None = Field(
        None,
        ge=0,
        le=36_500,
        description="A result's picture is deleted this long after scoring; never if unset.",
    )
    accession_key: SecretStr | None = Field(
        None,
        min_length=16,
        description="Keys the hashes of accession numbers and typed words. With SQLite, one is made.",
    )
