"""`reconiq serve`: the node, or some of its roles."""

import logging
import signal
import sys
import threading
import warnings
from typing import Annotated

import typer

from reconiq.cli.node_options import Config, DataDir
from reconiq.families import FAMILIES
from reconiq.startup import starting

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def serve(
    config: Config = None,
    data_dir: DataDir = None,
    role: Annotated[
        list[str] | None,
        typer.Option(help=f"gateway, worker, {', '.join(FAMILIES)} or web; repeat it.", show_default="all"),
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="Any but loopback needs credentials.", show_default="127.0.0.1")
    ] = None,
    dicom_port: Annotated[int | None, typer.Option(help="C-ECHO and C-STORE.", show_default="11112")] = None,
    grpc_port: Annotated[int | None, typer.Option(help="Scoring and results.", show_default="50051")] = None,
    http_port: Annotated[
        int | None, typer.Option(help="Pages, probes, metrics.", show_default="8080")
    ] = None,
    quiet_seconds: Annotated[
        float | None,
        typer.Option(help="A series is complete after this long without an image.", show_default="30"),
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="cpu")] = None,
) -> None:
    """Run the node: DICOM receiver, scoring services and web pages.

    Flags override RECONIQ_* variables, which override the settings file.
    """
    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the process at once, and loses no image
        # Another thread sets the event, because the interrupted one may be holding the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)

    with starting():
        from reconiq import logs
        from reconiq.node.configuration import load_settings
        from reconiq.node.process import run
        from reconiq.scoring.usage import count_workers_in

    flags = {f"{listener}.host": host for listener in ("dicom", "grpc", "http")} | {
        "data_dir": data_dir,
        "role": ",".join(role) if role else None,
        "dicom.port": dicom_port,
        "grpc.port": grpc_port,
        "http.port": http_port,
        "quiet_seconds": quiet_seconds,
        "device": device,
    }
    logs.configure()
    settings = load_settings(config, flags)
    logs.configure(settings.log_level)
    for chatty in ("alembic", "dramatiq", "uvicorn"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="highdicom")  # its warnings quote tags, which may name a patient
    # At Python's default of 5 ms, a thread that receives images would wait that long for the interpreter
    # after each system call while other threads score.
    sys.setswitchinterval(0.001)
    count_workers_in()
    run(settings, stop, _announce)


def _announce(addresses: dict[str, str]) -> None:
    names = {"dicom": "DICOM", "grpc": "gRPC", "http": "HTTP"}
    lines = [f"  {names[kind]:6} {address}" for kind, address in addresses.items()]
    print("reconiq is ready", *lines, sep="\n", flush=True)
