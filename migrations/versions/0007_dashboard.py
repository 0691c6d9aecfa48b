"""The dashboard's tallies. The service fills them from the record when it next starts."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "tallies",
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("span", sa.Text(), nullable=False),
        sa.Column("counts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("measure", "span", name="pk_tallies"),
    )
    op.create_table(
        "tally_changes",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("quarter_hour", sa.DateTime(timezone=True), nullable=False),
        sa.Column("marks", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tally_changes"),
    )
    state = op.create_table(
        "tally_state",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("time_zone", sa.Text(), nullable=True),
        sa.Column("first_day", sa.Date(), nullable=True),
        sa.Column("recounting", sa.Boolean(), nullable=False),
        sa.Column("recounts", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tally_state"),
    )
    op.bulk_insert(state, [{"id": 1, "recounting": True, "recounts": 0}])
    op.create_table(
        "drift_references",
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("deciles", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("model_id", name="pk_drift_references"),
    )
