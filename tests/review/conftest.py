import pytest

from tests.review.fields import make_stand, write_stand_flight


@pytest.fixture(scope="session")
def stand():
    return make_stand()


@pytest.fixture(scope="session")
def stand_flight(stand, tmp_path_factory):
    return write_stand_flight(tmp_path_factory.mktemp("stand"), stand)
