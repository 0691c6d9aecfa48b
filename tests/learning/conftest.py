import pytest

pytest.importorskip("timm", reason="training tests need the `train` extra")
