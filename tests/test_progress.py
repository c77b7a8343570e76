import sys

from charf import progress as module
from charf.progress import messages_shown, progress, share_progress


def test_a_log_gets_plain_lines_with_the_time_left(capsys, monkeypatch):
    now = [0]
    monkeypatch.setattr(module.time, "monotonic", lambda: now[0])
    with messages_shown(), progress("Imputing", 4000) as advance:
        for now[0] in (10, 60, 70, 120):
            advance(1000)
    assert capsys.readouterr().err.splitlines() == [
        "Imputing: 50% (2,000 of 4,000 variants), 0:01:00 left",
        "Imputing: done in 120.0 s",
    ]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with messages_shown(), share_progress("Reading") as report:
        report(0.5)
    shown = capsys.readouterr().err
    assert "\rReading: 100%|" in shown and "left" in shown


def test_nothing_is_shown_unasked(capsys):
    with progress("Imputing", 10) as advance:
        advance(10)
    assert capsys.readouterr().err == ""
