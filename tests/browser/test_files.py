from contextlib import closing

import pytest


def get(gateway, path):
    with closing(gateway.connect()) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


@pytest.mark.parametrize(
    ("path", "kind", "text"),
    [
        ("/", "text/html", b"<title>thinkwire"),
        ("/web/main.js", "text/javascript", b"import "),
        ("/web/usage/usage.css", "text/css", b"#usage"),
        ("/web/icon.svg", "image/svg+xml", b"<svg"),
    ],
)
def test_a_file_has_its_type_and_the_policy(through, path, kind, text):
    status, headers, body = get(through(), path)
    assert (status, headers.get_content_type()) == (200, kind)
    assert text in body
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_nothing_outside_the_page_is_served(through):
    gateway = through()
    for name in ("missing.js", "../__init__.py", "..%2F__init__.py", "%00", ""):
        assert get(gateway, f"/web/{name}")[0] == 404
