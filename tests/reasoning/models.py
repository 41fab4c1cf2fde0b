"""Models and requests for the tests of what does no I/O."""

from thinkwire.apis.chat.decode import decode_request
from thinkwire.core.options import ModelOptions
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.model import Facts, ModelProfile

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "f"}}]
_DIALECTS = DialectTable()


def model(dialect="vllm", format="qwen3", name="m", options=None, **facts):
    known = {"format": FORMATS[format], "format_name": format, "thinks": True} if format else {}
    return ModelProfile(
        upstream=dialect,
        name=name,
        dialect=_DIALECTS.get(dialect, name),
        dialect_name=dialect,
        options=ModelOptions(**options or {}),
        facts=Facts(**known | facts),
    )


def request(messages=HELLO, **fields):
    return decode_request({"model": "m", "messages": messages} | fields)
