"""The protocol review: its page, and its document and spreadsheet to download."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from reconiq.fleet.review.document import body_html, document_html
from reconiq.fleet.review.period import Period
from reconiq.fleet.review.review import Review, review
from reconiq.fleet.review.spreadsheet import workbook
from reconiq.web.pages.parameters import Blank, Id, Store
from reconiq.web.rendering import render

router = APIRouter()
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def _asked_for(
    store: Store, since: str = "", until: str = "", protocol: Blank[Id] = None, scanner: Blank[Id] = None
) -> Review:
    period = Period.parse(since, until)
    protocol_id = store.protocols.get(protocol).id if protocol else None
    scanner_id = store.scanners.get(scanner).id if scanner else None
    with store.database.read() as connection:
        return review(connection, period, protocol_id, scanner_id)


Asked = Annotated[Review, Depends(_asked_for)]


@router.get("/review")
def page(request: Request, store: Store, made: Asked) -> Response:
    protocols, scanners = store.protocols.all(), store.scanners.all()
    return render(
        request, "review.html", review=made, body=body_html(made), protocols=protocols, scanners=scanners
    )


@router.get("/review.html")
def document(made: Asked) -> Response:
    return Response(document_html(made), headers=_download(made, "html"), media_type="text/html")


@router.get("/review.xlsx")
def spreadsheet(made: Asked) -> Response:
    return Response(workbook(made), headers=_download(made, "xlsx"), media_type=_XLSX)


def _download(made: Review, ending: str) -> dict[str, str]:
    name = f"review-{made.period.since}-to-{made.period.until}.{ending}"
    return {"content-disposition": f'attachment; filename="{name}"'}
