from hypothesis import given
from hypothesis import strategies as st

from thinkwire.reasoning.cap.stops import StopScanner

TEXT = st.text("ab ", max_size=4)


@given(st.lists(TEXT), st.lists(TEXT.filter(bool), min_size=1, max_size=3))
def test_the_answer_ends_before_the_first_stop_to_be_completed(pieces, stops):
    text = "".join(pieces)
    ends = (
        end - len(stop)
        for end in range(len(text) + 1)
        for stop in sorted(stops, key=len)[::-1]
        if text[:end].endswith(stop)
    )
    scanner, seen = StopScanner(tuple(stops), after_thinking=False), ""
    for piece in pieces:
        if scanner.found is None:
            seen += scanner.feed(piece)
    assert seen + scanner.finish() == text[: next(ends, None)]
