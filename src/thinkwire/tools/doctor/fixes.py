"""The fixes that the doctor can name: an engine's flags, and lines for the config file."""

import glob

import tomli_w

from thinkwire.core.events import Json
from thinkwire.profiles.engine_fixes import ENGINE_FIXES
from thinkwire.upstreams.model import Model


def engine_fix(model: Model, problem: str) -> str:
    return ENGINE_FIXES.get(model.profile.dialect_name, {}).get(problem, "")


def upstream_lines(upstream: str, keys: Json) -> str:
    return tomli_w.dumps({"upstreams": {upstream: keys}}).strip()


def option_lines(model: Model, keys: Json) -> str:
    return tomli_w.dumps({"models": {glob.escape(f"{model.client.name}/{model.profile.name}"): keys}}).strip()


def dialect_lines(model: Model, keys: Json) -> str:
    """For this model alone, since nothing was seen of the others."""
    dialect = {"models": {glob.escape(model.profile.name): keys}}
    return tomli_w.dumps({"dialects": {model.profile.dialect_name: dialect}}).strip()
