"""Labels of series and protocols, a site's tolerances for phantoms, and the alerts on phantom scans."""

import sqlalchemy as sa
from alembic import op

from reconiq.database.schema import Id, UtcTime

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "labels",
        sa.Column("id", Id, nullable=False),
        sa.Column("decision_id", Id, nullable=False),
        *(
            sa.Column(name, sa.Text())
            for name in ("study_uid", "series_uid", "protocol_fingerprint", "cohort")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_labels")),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], name=op.f("fk_labels_decision_id")),
        sqlite_autoincrement=True,
    )
    for column in ("series_uid", "protocol_fingerprint"):
        op.create_index(op.f(f"ix_labels_{column}"), "labels", [column])
    op.create_table(
        "tolerances",
        sa.Column("id", Id, nullable=False),
        sa.Column("modality", sa.Text(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("scanner_id", Id),
        sa.Column("protocol_id", Id),
        sa.Column("least", sa.Double()),
        sa.Column("most", sa.Double()),
        *_keys("tolerances"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "qa_alerts",
        *(sa.Column(name, Id, nullable=False) for name in ("id", "scanner_id", "protocol_id", "result_id")),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("since", sa.DateTime(), nullable=False),
        sa.Column("until", sa.DateTime()),
        sa.Column("outcome", sa.Text()),
        sa.Column("raised_at", UtcTime(), nullable=False),
        sa.Column("ended_at", UtcTime()),
        sa.Column("acknowledged_at", UtcTime()),
        *(sa.Column(name, sa.Text()) for name in ("acknowledged_by", "note", "notified")),
        *_keys("qa_alerts"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_qa_alerts_ended_at"), "qa_alerts", ["ended_at"])
    op.create_index(op.f("ix_qa_alerts_scanner_id_protocol_id"), "qa_alerts", ["scanner_id", "protocol_id"])


def _keys(table: str) -> list[sa.Constraint]:
    return [
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{table}")),
        sa.ForeignKeyConstraint(["scanner_id"], ["scanners.id"], name=op.f(f"fk_{table}_scanner_id")),
        sa.ForeignKeyConstraint(["protocol_id"], ["protocols.id"], name=op.f(f"fk_{table}_protocol_id")),
    ]
