"""Bundles in the store, their trials and judgements of cases, and exported pictures."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "bundles",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("added_at", INSTANT, nullable=False),
        sa.Column("added_by", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_bundles"),
    )
    op.create_table(
        "model_state",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("served", sa.JSON(), nullable=False),
        sa.Column("setting_id", sa.Text(), nullable=True),
        sa.Column("candidate_id", sa.Text(), nullable=True),
        sa.Column("candidate_since", INSTANT, nullable=True),
        sa.Column("shadowed_until", INSTANT, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_model_state"),
    )
    op.execute("INSERT INTO model_state (id, served) VALUES (1, '[]')")
    op.create_table(
        "judgements",
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("bundle_id", sa.Text(), nullable=False),
        sa.Column("predicted", sa.Boolean(), nullable=False),
        sa.Column("leaning", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name="fk_judgements_case_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("case_id", "bundle_id", name="pk_judgements"),
    )
    op.create_table(
        "trials",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("asked_at", INSTANT, nullable=False),
        sa.Column("asked_by", sa.Text(), nullable=False),
        sa.Column("serving_id", sa.Text(), nullable=False),
        sa.Column("candidate_id", sa.Text(), nullable=False),
        sa.Column("promotes", sa.Boolean(), nullable=False),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_trials"),
    )
    op.create_table(
        "exported_pictures",
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name="fk_exported_pictures_case_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("case_id", "fingerprint", name="pk_exported_pictures"),
    )
