import secrets
import subprocess

import pytest

from tests.support.services import postgres
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.database.schema import MAIN


@pytest.fixture(scope="session")
def server():
    with postgres() as service:
        yield service


def new_database(server, template="template0"):
    name = f"test_{secrets.token_hex(4)}"
    subprocess.run(
        ["psql", "-qX", server.url, "-c", f"CREATE DATABASE {name} TEMPLATE {template}"], check=True
    )
    return f"{server.url.rpartition('/')[0]}/{name}"


@pytest.fixture(scope="session")
def template(server):
    """A migrated database. To copy it is quicker than to migrate for each test."""
    url = new_database(server)
    script = MAIN.upgrade_script("postgresql", 0)
    subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", url], input=script, text=True, check=True)
    return url.rpartition("/")[2]


@pytest.fixture
def empty_url(server, template):
    return new_database(server, template)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.engines)])
def unmigrated_url(request):
    return new_database(request.getfixturevalue("server")) if request.param == "postgres" else None


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.engines)])
def url(request):
    return request.getfixturevalue("empty_url") if request.param == "postgres" else None


@pytest.fixture
async def database(url):
    opened = open_database_for(url)
    yield opened
    await opened.close()
