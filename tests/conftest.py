import os
from pathlib import Path

import pytest
from hypothesis import settings

from ktdfin import load_market

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """Real prices and real agents' runs, which belong to their vendors and are not in the repository."""
    folder = Path(os.environ.get("KTDFIN_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        reason = f"needs real data in {folder}; set KTDFIN_TEST_DATA to its folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def csi300(data_dir):
    return load_market(data_dir / "csi300")


@pytest.fixture(scope="session")
def simulated():
    return load_market("simulated")


@pytest.fixture(scope="session")
def sp500(data_dir):
    return load_market(data_dir / "sp500")
