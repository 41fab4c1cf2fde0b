"""Models that were trained to reason, one engine at a time. CI leaves out what is marked `slow`."""

from functools import partial

import pytest

from tests.support import real_models
from tests.support.real_models import GRANITE, SMOLLM3

_STARTS = {
    "smollm3-embedded": partial(real_models.embedded, SMOLLM3),
    "granite-embedded": partial(real_models.embedded, GRANITE),
    "smollm3-ollama": real_models.ollama,
    "smollm3-llama-server": real_models.llama_server,
    "smollm3-llama-server-no-parser": partial(real_models.llama_server, "--reasoning-format", "none"),
}
_IN_CI = ("smollm3-embedded", "granite-embedded")


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name in _IN_CI else pytest.mark.slow) for name in _STARTS],
)
def engine_name(request):
    return request.param


@pytest.fixture(scope="module")
def engine(engine_name):
    with _STARTS[engine_name]() as running:
        yield running
