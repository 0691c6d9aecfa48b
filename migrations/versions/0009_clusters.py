"""Reviewed cases' latents, each bundle's groups, and names that are searched in their index."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INSTANT = sa.DateTime(timezone=True)
OPEN = {f"{name}_where": sa.text("closed_at IS NULL") for name in ("sqlite", "postgresql")}


def belongs(table: str, column: str, owner: str) -> tuple[sa.Column, sa.ForeignKeyConstraint]:
    kind = sa.Text() if owner == "cases" else SERIAL
    return sa.Column(column, kind, nullable=False), sa.ForeignKeyConstraint(
        [column], [f"{owner}.id"], name=f"fk_{table}_{column}", ondelete="CASCADE"
    )


def create_numbered(table: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("id", SERIAL, nullable=False),
        *parts,
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sqlite_autoincrement=True,
    )


def upgrade() -> None:
    create_numbered(
        "latents",
        *belongs("latents", "case_id", "cases"),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("leaning", sa.Text(), nullable=False),
        sa.Column("features", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("case_id", "model_id", name="uq_latents_case_id_model_id"),
    )
    op.create_index("ix_latents_model_id_id", "latents", ["model_id", "id"])
    create_numbered(
        "groupings",
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("fitted_at", INSTANT, nullable=False),
        sa.Column("read_until", INSTANT, nullable=False),
        sa.Column("mean", sa.LargeBinary(), nullable=False),
        sa.Column("axes", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("model_id", name="uq_groupings_model_id"),
    )
    create_numbered(
        "latent_groups",
        *belongs("latent_groups", "grouping_id", "groupings"),
        sa.Column("leaning", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("centroid", sa.LargeBinary(), nullable=False),
        sa.Column("verdicts", sa.JSON(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("named_by", sa.Text(), nullable=True),
    )
    op.create_index("ix_latent_groups_grouping_id", "latent_groups", ["grouping_id"])
    op.create_table(
        "exemplars",
        *belongs("exemplars", "group_id", "latent_groups"),
        sa.Column("rank", sa.Integer(), nullable=False),
        *belongs("exemplars", "case_id", "cases"),
        sa.PrimaryKeyConstraint("group_id", "rank", name="pk_exemplars"),
    )
    op.create_index("ix_exemplars_case_id", "exemplars", ["case_id"])
    op.create_index(
        "ix_worklist_entries_by_cause", "worklist_entries", ["cause", "case_id"], **OPEN
    )
    op.drop_table("search_terms")  # A server fills it again.
    op.create_table(
        "search_terms",
        sa.Column("term", sa.LargeBinary(), nullable=False),
        sa.Column("received_at", INSTANT, nullable=False),
        *belongs("search_terms", "case_id", "cases"),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("facets", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint(
            *("term", "received_at", "case_id"),
            name="pk_search_terms",
            postgresql_include=["name", "facets"],
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_search_terms_case_id_term", "search_terms", ["case_id", "term"])
