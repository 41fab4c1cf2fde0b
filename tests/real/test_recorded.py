"""Real engines' replies, played back. They come only for the very prompts that they were recorded for."""

import pytest

from tests.support.cuts import ASKED, CUT, assert_cut_well
from tests.support.recording import FOLDER, replay

pytestmark = pytest.mark.usefixtures("reloaded_gateway")


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.json")))
def test_a_cut_gives_a_good_answer(upstream, through, stream, name):
    model = replay(upstream, name)
    assert_cut_well(through("e").chat(f"e/{model}", ASKED, stream=stream, **CUT))
