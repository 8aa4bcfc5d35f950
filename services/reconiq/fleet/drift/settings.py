"""Which exams may raise an alert, and where alerts go."""

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, Secret, SecretStr


class DriftSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    live_days: float = Field(
        default=7, gt=0, le=36_500, description="An exam that arrives later than this is a prior."
    )
    institutions: list[str] = Field(
        default=[], description="If set, exams with any other Institution Name are outside priors."
    )
    webhook_url: Secret[HttpUrl] | None = Field(default=None, description="Alerts are posted here as JSON.")
    webhook_token: SecretStr | None = Field(default=None, description="Sent as a bearer token.")

    def is_ours(self, institution: str | None) -> bool:
        ours = {name.strip().casefold() for name in self.institutions}
        return not ours or (institution or "").strip().casefold() in ours
