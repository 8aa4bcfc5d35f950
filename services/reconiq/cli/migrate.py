"""`reconiq migrate`: upgrade the database's schema."""

from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def migrate(
    config: Config = None,
    data_dir: DataDir = None,
    wait_seconds: Annotated[float, typer.Option(min=0, help="How long to wait for the database.")] = 0,
) -> None:
    """Bring the database up to this release's schema. It is safe to repeat, and all or nothing."""
    import tenacity

    from reconiq.database.migrate import migrate
    from reconiq.errors import Unavailable
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import open_database

    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        stop=tenacity.stop_after_delay(wait_seconds),
        wait=tenacity.wait_fixed(1),
        reraise=True,
    )
    database = open_database(load_settings(config, {"data_dir": data_dir}))
    print(f"The database has schema {patiently(migrate, database)}.")
