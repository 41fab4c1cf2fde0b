import sys

from thinkwire.embedded.progress import Display, Progress

SIZE = 2 * 10**9


def download(display):
    for done in range(0, SIZE + 1, SIZE // 100):
        display.show("m", Progress("downloading", done, SIZE))


def test_a_log_gets_a_line_for_each_tenth(capsys):
    download(Display())
    assert capsys.readouterr().err.splitlines() == [
        f"Downloading m: {n}% of 2.0 GB" for n in range(0, 101, 10)
    ]


def test_a_terminal_gets_one_line_that_is_redrawn(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    download(Display())
    shown = capsys.readouterr().err
    assert (shown.count("\r"), shown.count("\n")) == (100, 1)
    assert shown.endswith("Downloading m: 99% of 2.0 GB\x1b[K\rDownloading m: 100% of 2.0 GB\n")
