import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, which belongs to others and is not shipped."""
    if not os.environ.get("TRIPCHOICE_DATA"):
        pytest.skip("TRIPCHOICE_DATA does not name the folder of real data")
    return Path(os.environ["TRIPCHOICE_DATA"]).resolve()
