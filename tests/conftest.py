import os
from pathlib import Path

import pytest
from hypothesis import settings
from s3_server import bucket_on, running

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The docs' examples take minutes, and would otherwise come last and leave the other workers idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, which belongs to others and is not shipped."""
    if not os.environ.get("TRIPCHOICE_DATA"):
        pytest.skip("TRIPCHOICE_DATA does not name the folder of real data")
    return Path(os.environ["TRIPCHOICE_DATA"]).resolve()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture(scope="session")
def s3(s3_server):
    """The URL of a bucket on a real S3 server, which this process and its children are set up to reach."""
    with bucket_on(s3_server) as bucket:
        yield bucket
