"""`reconiq study`."""

import typer

from reconiq_training.commands import denoising, study_observers, study_perceptual, study_validity

app = typer.Typer(
    help="Reproduce the papers and validate the measures.", no_args_is_help=True, add_completion=False
)
app.command("observers")(study_observers.command)
app.command("validity")(study_validity.command)
app.command("perceptual")(study_perceptual.command)
app.command("denoising")(denoising.study)
