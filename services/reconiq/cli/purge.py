"""`reconiq purge`: remove the typed words that an earlier release stored."""

import typer

from reconiq.cli.node_options import Config, DataDir

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def purge(config: Config = None, data_dir: DataDir = None) -> None:
    """Remove from the database's files each typed word that is hidden, such as a name in an old description.

    Protocols and charts carry on. The node stores nothing while this runs.
    The disk needs room for two more copies of the database.
    """
    from contextlib import closing

    from reconiq.fleet.purge import purge
    from reconiq.node.configuration import load_settings
    from reconiq.node.stores import accession_key, open_database, open_store

    settings = load_settings(config, {"data_dir": data_dir})
    with closing(open_database(settings, create=False)) as database:
        count = purge(open_store(settings, database), has_key=accession_key(settings) is not None)
    print(
        f"Purged {count} typed {'word' if count == 1 else 'words'}. Backups from before now still hold any."
    )
