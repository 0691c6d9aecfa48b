import pytest
from argon2 import PasswordHasher
from argon2.profiles import CHEAPEST

from cxr_triage.accounts import passwords


@pytest.fixture(autouse=True)
def cheap_hashes():
    """The real cost is paid once, in the test that checks it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "_hasher", PasswordHasher.from_parameters(CHEAPEST))
        yield patch
