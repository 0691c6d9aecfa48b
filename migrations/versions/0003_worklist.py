"""The worklist, filled from the stored cases, and its tables. A server fills the search terms."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
OPEN = {f"{name}_where": sa.text("closed_at IS NULL") for name in ("sqlite", "postgresql")}


def of_a_case(table: str) -> tuple[sa.Column, sa.ForeignKeyConstraint]:
    return sa.Column("case_id", sa.Text(), nullable=False), sa.ForeignKeyConstraint(
        ["case_id"], ["cases.id"], name=f"fk_{table}_case_id", ondelete="CASCADE"
    )


def upgrade() -> None:
    entries = "worklist_entries"
    op.create_table(
        entries,
        sa.Column("id", SERIAL, nullable=False),
        *of_a_case(entries),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("priority", sa.Text(), nullable=False),
        sa.Column("listed_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("asked_by", sa.Text(), nullable=True),
        sa.Column("closed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("review_id", SERIAL, nullable=True),
        sa.PrimaryKeyConstraint("id", name=f"pk_{entries}"),
    )
    op.create_index(f"ix_{entries}_case_id", entries, ["case_id"])
    op.create_index(f"ix_{entries}_open_case", entries, ["case_id"], unique=True, **OPEN)
    op.create_index(
        f"ix_{entries}_by_priority", entries, ["priority", "listed_at", "case_id"], **OPEN
    )
    op.create_index(f"ix_{entries}_by_wait", entries, ["listed_at", "case_id"], **OPEN)
    op.create_table(
        "claims",
        *of_a_case("claims"),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("opened", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("case_id", name="pk_claims"),
    )
    op.create_table(
        "drafts",
        *of_a_case("drafts"),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("case_id", "actor", name="pk_drafts"),
    )
    op.create_table(
        "blind_readers",
        sa.Column("actor", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("actor", name="pk_blind_readers"),
    )
    op.create_table(
        "thumbnails",
        *of_a_case("thumbnails"),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("case_id", name="pk_thumbnails"),
    )
    op.create_table(
        "search_terms",
        sa.Column("term", sa.LargeBinary(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        *of_a_case("search_terms"),
        sa.PrimaryKeyConstraint("term", "received_at", "case_id", name="pk_search_terms"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_search_terms_case_id_term", "search_terms", ["case_id", "term"])
    list_stored_cases()


def list_stored_cases() -> None:
    # A referral waited until its first review.
    op.execute(
        """
        INSERT INTO worklist_entries (case_id, cause, priority, listed_at, closed_at, review_id)
        SELECT c.id, 'referred', c.priority, c.received_at, r.created_at, r.id
        FROM cases c
        LEFT JOIN reviews r ON r.id = (SELECT min(id) FROM reviews WHERE case_id = c.id)
        WHERE c.decision = 'refer'
        """
    )
    # The last request that stands and that no other reader has followed.
    op.execute(
        """
        INSERT INTO worklist_entries (case_id, cause, priority, listed_at, asked_by)
        SELECT c.id, 'second_opinion',
            CASE WHEN r.label IN ('pneumonia', 'covid19', 'other') THEN 'high' ELSE c.priority END,
            r.created_at, r.reviewer
        FROM reviews r JOIN cases c ON c.id = r.case_id
        WHERE r.second_opinion AND NOT EXISTS (
            SELECT 1 FROM reviews later
            WHERE later.case_id = r.case_id AND later.id > r.id AND (
                later.second_opinion OR later.amends = r.id
                OR later.reviewer <> r.reviewer AND later.amends IS NULL
            )
        )
        """
    )
    op.execute(
        """
        INSERT INTO worklist_entries (case_id, cause, priority, listed_at)
        SELECT c.id, 'identity_conflict', 'medium', c.received_at
        FROM cases c
        WHERE c.decision = 'predict' AND c.id IN (SELECT case_id FROM flags)
            AND NOT EXISTS (SELECT 1 FROM reviews WHERE case_id = c.id)
        """
    )
