import pytest

from cxr_triage.imaging import read_file
from cxr_triage.triage import Triage, load_bundle
from tests.real import pydicom_sample


@pytest.fixture(scope="package")
def shipped():
    return Triage(load_bundle())


@pytest.fixture(scope="package")
def real_chest():
    return read_file(pydicom_sample("RG1_UNCR.dcm"))
