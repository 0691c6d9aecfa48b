from pathlib import Path

import pytest

from tests.batches.support import accepted


@pytest.fixture
def judge(client, finish_work):
    """`judge({name: bytes})` gives the finished batch."""

    def run(files, **options):
        location = accepted(client, files)
        finish_work(**options)
        return client.get(location).json()

    return run


@pytest.fixture
def staged(record):
    return lambda: list(Path(record.images.root).glob("staging/*"))


@pytest.fixture
def change(record):
    def change_settings(**values):
        record.settings = record.settings.model_copy(update=values)

    return change_settings
