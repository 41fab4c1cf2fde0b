"""The proxy and the certificates that the environment names, read as curl and requests read them."""

import os
import ssl
import urllib.request
from collections.abc import Sequence
from pathlib import Path

import pycurl
from yarl import URL

LOOPBACK = ("127.0.0.1", "::1", "localhost")
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_options(urls: Sequence[URL]) -> dict[int, object]:
    """Combine libcurl, which supports ranges in `NO_PROXY`, with Python, which supports ports and OS
    settings.
    """
    proxies = urllib.request.getproxies()
    direct = [
        url.host or ""
        for url in urls
        if url.host in LOOPBACK or urllib.request.proxy_bypass(f"{url.host}:{url.port}")
    ]
    return {
        pycurl.PROXY: proxies.get(urls[0].scheme) or proxies.get("all", ""),
        pycurl.NOPROXY: ",".join([*direct, proxies.get("no", "")]),
    }


def trust_options() -> dict[int, object]:
    """Use Python's CA paths, since those compiled into libcurl's wheel are its build machine's."""
    defaults = ssl.get_default_verify_paths()
    # OpenSSL takes a list of directories in this variable, which `defaults.capath` leaves out.
    directories = [os.environ.get(defaults.openssl_capath_env) or defaults.capath]
    named = next(filter(None, map(os.environ.get, _BUNDLES)), "")
    bundle = None
    if named and Path(named).is_dir():
        directories.insert(0, named)
    elif Path(named).is_file() and named != defaults.cafile:
        bundle = b"\n".join(Path(file).read_bytes() for file in filter(None, (named, defaults.cafile)))
    search_path = os.pathsep.join(filter(None, directories)) or None
    # libcurl has separate options for verifying an HTTPS proxy.
    return {
        **dict.fromkeys((pycurl.CAINFO, pycurl.PROXY_CAINFO), defaults.cafile),
        **dict.fromkeys((pycurl.CAPATH, pycurl.PROXY_CAPATH), search_path),
        **dict.fromkeys((pycurl.CAINFO_BLOB, pycurl.PROXY_CAINFO_BLOB), bundle),
    }
