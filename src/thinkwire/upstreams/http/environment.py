"""The proxy and the certificates that the environment names, read as curl and requests read them."""

import os
import ssl
import urllib.request
from collections.abc import Sequence
from pathlib import Path

import pycurl
from yarl import URL

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_options(urls: Sequence[URL]) -> dict[int, object]:
    """libcurl knows the ranges in `NO_PROXY`, and Python its ports and the system's own settings."""
    proxies = urllib.request.getproxies()
    direct = [
        url.host or ""
        for url in urls
        if url.host in _LOOPBACK or urllib.request.proxy_bypass(f"{url.host}:{url.port}")
    ]
    return {
        pycurl.PROXY: proxies.get(urls[0].scheme) or proxies.get("all", ""),
        pycurl.NOPROXY: ",".join([*direct, proxies.get("no", "")]),
    }


def trust_options() -> dict[int, object]:
    """libcurl's wheels look for certificates where their builder kept them. Python knows this machine's."""
    usual = ssl.get_default_verify_paths()
    # OpenSSL takes a list of directories in this variable, which `usual.capath` leaves out.
    directories = [os.environ.get(usual.openssl_capath_env) or usual.capath]
    named = next(filter(None, map(os.environ.get, _BUNDLES)), "")
    bundle = None
    if named and Path(named).is_dir():
        directories.insert(0, named)
    elif Path(named).is_file() and named != usual.cafile:
        bundle = b"\n".join(Path(file).read_bytes() for file in filter(None, (named, usual.cafile)))
    search_path = os.pathsep.join(filter(None, directories)) or None
    # libcurl verifies an HTTPS proxy by options of its own.
    return {
        **dict.fromkeys((pycurl.CAINFO, pycurl.PROXY_CAINFO), usual.cafile),
        **dict.fromkeys((pycurl.CAPATH, pycurl.PROXY_CAPATH), search_path),
        **dict.fromkeys((pycurl.CAINFO_BLOB, pycurl.PROXY_CAINFO_BLOB), bundle),
    }
