import pytest

from .trip import Trip


@pytest.fixture(scope="session")
def shared_objects(tmp_path_factory):
    return tmp_path_factory.mktemp("objects")


@pytest.fixture
def trip_of(tmp_path, shared_objects):
    return lambda program: Trip(program, tmp_path, shared_objects)
