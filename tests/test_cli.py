"""The command line, as a user types it."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import IDS, LEARNERS, RULES, python
from PIL import Image

from marl_agents.stepsize import track
from marl_stepsize import cli, load_result
from marl_stepsize.cli import csv_column

SWEEP = """
env = "GridEqual-v0"
agents = ["QLearner", "QLearner(discount=0.7)"]
episodes = 200
seeds = 3

[agent_grid]
step_size = [0.1, 0.5]
player_1.epsilon = [0.1]

[env_grid]
size = [3, 4]
"""
CLEAN = "day,Sales,note\n1,1200.5,a\n2,,b\n3,-7.25,c\n4,8,d\n"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command in a new folder, and return what it printed or its error."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["marl-stepsize", *words])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        printed = capsys.readouterr()
        assert not printed.err
        return stopped.value.code or printed.out

    return run


def test_list_shows_everything_with_its_options(command):
    printed = command("list")
    assert all(
        name in printed for name in [*IDS, *(type(part).__name__ for part in LEARNERS + RULES)]
    )
    assert "min_alpha=0.006" in printed
    assert "allow_swap=False" in printed


def test_train_saves_and_never_overwrites_unasked(command):
    words = "train GridEqual-v0 --episodes 50 --seeds 2 --option size=4"
    words += " --option allow_swap=true --out r.nc --plot r.png"
    assert "team" in command(*words.split())
    assert load_result("r.nc").settings["env_options"] == {"size": 4, "allow_swap": True}
    assert Image.open("r.png").width > 500
    assert command(*words.split()) == "Error: r.nc exists; name a new file, or pass --force"


def test_a_users_module_can_be_imported_first(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_games.py").write_text(
        "import marl_stepsize as m; m.register_game('tests/Own-v0', m.matrix_game([[7]], [[7]]))"
    )
    assert "7000" in command("--import", "my_games", "train", "tests/Own-v0", "--episodes", "1")


def test_an_error_is_one_line_and_a_failing_exit():
    done = python("-m", "marl_stepsize", "train", "GridEqual-v0", "--agent", "NashhQ")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: nothing is named 'NashhQ'. Did you mean 'NashQ'?\n"


def test_sweep_and_tournament_from_files(command, tmp_path):
    (tmp_path / "s.toml").write_text("\ufeff" + SWEEP, encoding="utf-8", newline="\r\n")
    printed = command("sweep", "s.toml", "--out", "out", "--plot", "out/heat.png")
    assert "fresh seeds" in printed
    assert command("sweep", "s.toml", "--out", "out") == printed
    (tmp_path / "t.toml").write_text(
        'env = "Coordination-v0"\nagents = ["QLearner", "NashQ"]\nepisodes = 1'
    )
    assert "3 setting(s) failed" in command("tournament", "t.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "episode", "line 4: .*Did you mean 'episodes'"),
        ("[agent_grid]", "[Agent_Grid]", "line 7: .*Did you mean 'agent_grid'"),
        ("GridEqual", "GridEqul", "line 2: .*Did you mean 'GridEqual-v0'"),
        ("discount=", "discont=", "line 3: .*Did you mean 'discount'"),
        ("step_size", "stepsize", "line 8: .*Did you mean 'step_size'"),
        ("0.5]", '"GDAS"]', "line 8: .*Did you mean 'GDASS'"),
        ("player_1.epsilon", "player_1.epsilom", "line 9: .*Did you mean 'player_1.epsilon'"),
        ("size = [3", "sice = [3", "line 12: .*Did you mean 'size'"),
        ("seeds = 3", "seeds = 2.5", "line 5: seeds"),
        ("seeds = 3", "seeds = ", "line 5"),
        ('"GridEqual', '"this:GridEqual', "line 2: env must not name a module"),
        ("size = [3, 4]", 'game = ["os:getcwd"]', "line 12: game must be a Game"),
        ("episodes = 200", "", "episodes is missing"),
        ("seeds = 3", "format_version = 2", "line 5: format_version"),
    ],
)
def test_a_mistake_in_a_file_gets_its_place(command, tmp_path, old, new, message):
    (tmp_path / "s.toml").write_text(SWEEP.replace(old, new))
    with pytest.raises(ValueError, match=f"^Error: s.toml.*{message}"):
        raise ValueError(command("sweep", "s.toml", "--out", "out"))
    assert not (tmp_path / "out").exists()


def test_track_writes_what_the_library_gives(command, tmp_path, monkeypatch):
    monkeypatch.setattr(cli.track, "_CHUNK", 70)
    monkeypatch.setattr(csv_column, "_CELLS_A_CHUNK", 90)
    values = np.random.default_rng(0).standard_normal(300).cumsum()
    pd.DataFrame({"=cost $": values}).to_csv("in.csv")
    printed = command(
        "track", "in.csv", "--column", "=cost $", "--out", "out.csv", "--plot", "out.svg"
    )
    written = pd.read_csv("out.csv", float_precision="round_trip")
    np.testing.assert_array_equal(written["SelfTuning"], track(values).prediction)
    assert written["row"].tolist() == list(range(2, 302))
    assert f"{np.sqrt(np.mean(np.diff(values) ** 2)):.6g}" in printed
    assert "the input" in command(
        "track", "in.csv", "--column", "=cost $", "--out", "in.csv", "--force"
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1200.5", "1.200,50").replace("-7.25", "−7,25"),
        CLEAN.replace("1200.5", '"1,200.50"').replace(",,", ",#N/A,"),
        "sep=,\nSales\n\nExported 2020,,\n" + CLEAN.replace("\n3", "\n\n,,\n3") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("note", '"two\nlines"'),
    ],
)
def test_a_spreadsheets_file_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    column = csv_column.read_column(tmp_path / "in.csv", "sales", "utf-8-sig", None)
    np.testing.assert_array_equal(column.values, [1200.5, np.nan, -7.25, 8])


def test_a_lone_column_keeps_its_decimal_commas(tmp_path):
    (tmp_path / "in.csv").write_text("Sales\n1200,5\n\n-7,25\n")
    column = csv_column.read_column(tmp_path / "in.csv", "Sales", "utf-8-sig", None)
    assert (column.values.tolist(), column.rows.tolist()) == ([1200.5, -7.25], [2, 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n\n" + CLEAN.replace("\n3,-7.25", "\n\n3,soon"),
            "row 7 of 'Sales' is 'soon', which is not a number",
        ),
        (CLEAN.replace("8", "inf"), "row 5 of 'Sales' is inf"),
        (CLEAN.replace("Sales", "Sale"), "Did you mean 'Sale'"),
        (CLEAN.replace("note", "SALES"), "2 columns named"),
        (CLEAN.replace("-7.25", "-7,25"), "row 4 has more cells"),
        (CLEAN + "Total,1201.25,\n", "row 6 is a summary"),
        (
            "day;Sales\n1;1,200\n2;1,300\n",
            "row 2 has '1,200', which may be a decimal or a thousand",
        ),
        ("day,Sales\n1,TRUE\n2,FALSE\n", "row 2 of 'Sales' is 'True'"),
        ("day,Sales\n", "has no numbers"),
        ("", "no column"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_named(command, tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    assert message in command("track", "in.csv", "--column", "sales")
