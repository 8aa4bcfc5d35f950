"""`reconiq train`."""

import typer

from reconiq_training.commands import denoising, train_detectability, train_perceptual

app = typer.Typer(help="Train and export a model bundle.", no_args_is_help=True, add_completion=False)
app.command("detectability")(train_detectability.command)
app.command("perceptual")(train_perceptual.command)
app.command("denoising")(denoising.train)
