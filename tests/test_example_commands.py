"""The flags and the progress that every example shares, and the gallery's list of them."""

import sys

import pytest

from support.examples import EXAMPLES, load

flags, progress = load("common/flags"), load("common/progress")


@pytest.fixture
def parse(monkeypatch, tmp_path):
    def parse(command):
        monkeypatch.setattr(sys, "argv", ["examples/demo.py", *command.split()])
        cells = flags.Flag("cells", default=64, quick=8, least=8, multiple_of=4, alias="size")
        steps, seconds = flags.Flag("steps", 100, 10, 1), flags.Flag("time", 1.5, 0.5, 0.1)
        return flags.parse("A demo.", resolution=cells, steps=steps, seconds=seconds)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "file").touch()
    return parse


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", (64, 100, 1.5, "build/demo.png")),
        ("--quick", (8, 10, 0.5, "build/demo.png")),
        ("--size 64 --quick --seconds 2 --output a/b/c.pdf", (64, 10, 2.0, "a/b/c.pdf")),
    ],
)
def test_a_flag_wins_over_quick_which_wins_over_the_default(parse, command, expected):
    options = parse(command)
    assert (options.resolution, options.steps, options.seconds, str(options.output)) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--steps 0", "--steps: must be a whole number, at least 1, not '0'"),
        ("--steps 2.5", "--steps: must be a whole number, at least 1, not '2.5'"),
        ("--resolution 10", "must be a multiple of 4, at least 8, not '10'"),
        ("--seconds nan", "--seconds: must be a number, at least 0.1, not 'nan'"),
        ("--seconds inf", "--seconds: must be a number, at least 0.1, not 'inf'"),
        ("--output picture", "--output: picture must end in one of .png, .jpg, .pdf, .svg"),
        ("--output folder.png", "--output: folder.png is a folder"),
        ("--output file/more/picture.png", "file is not a folder"),
    ],
)
def test_a_bad_value_is_refused_before_the_run(parse, capsys, command, message):
    with pytest.raises(SystemExit, match="2"):
        parse(command)
    assert message in capsys.readouterr().err


def count_to(total):
    with progress.Progress("Counting", total) as counter:
        for number in range(total):
            counter.advance("a long note " * 20 if number == 0 else "short")


@pytest.mark.parametrize("total", [1, 3, 7, 1000])
def test_a_log_gets_a_few_lines_from_the_first_count_to_the_last(capsys, total):
    count_to(total)
    counts = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert len(counts) == min(total, 6)
    assert (counts[0], counts[-1]) == (f"1/{total}", f"{total}/{total}")


def test_a_terminal_gets_one_line_that_never_wraps(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    count_to(4)
    lines = capsys.readouterr().out.removesuffix("\n").split("\r")[1:]
    assert [(len(line), line.count("#")) for line in lines] == [(59, 4 * n) for n in range(5)]


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_the_gallery_has_the_command_and_the_picture(name):
    docs = EXAMPLES.parent / "docs"
    page = (docs / "gallery.md").read_text()
    assert f"python examples/{name}.py" in page and f"(gallery/{name}.png)" in page
    assert (docs / "gallery" / f"{name}.png").stat().st_size < 160_000
