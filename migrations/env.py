"""Runs revisions on the connection that the service hands over, or on the configured database."""

from contextlib import ExitStack

import sqlalchemy as sa
from alembic import context

from cxr_triage.database import Database, load_all_tables
from cxr_triage.settings import load_settings


def is_ours(item, name, kind, reflected, model):
    """Leave alone the tables that other programs keep in the same database."""
    return not (kind == "table" and reflected and model is None)


def render_item(kind, item, autogen_context):
    """Keep revisions free of the application's types, which may change after them."""
    return f"sa.{item.impl!r}" if isinstance(item, sa.TypeDecorator) else False


with ExitStack() as stack:
    connection = context.config.attributes.get("connection")
    context.configure(
        connection=connection or stack.enter_context(Database(load_settings()).migrating()),
        target_metadata=load_all_tables(),
        include_object=is_ours,
        render_item=render_item,
    )
    context.run_migrations()
