"""The comparison of two revisions, apart from the measuring."""

from math import inf

from benchmarks import against
from tests.services.processes import CHECKOUT


def test_every_benchmark_has_a_short_form():
    noting = {path.stem for path in (CHECKOUT / "benchmarks").glob("*.py") if "figures import note" in path.read_text()}
    [listed] = (line for line in (CHECKOUT / "Makefile").read_text().splitlines() if line.startswith("BENCHMARKS ?="))
    assert noting == set(listed.split()[2:]) == against.SHORT_FORMS.keys()


def test_the_other_side_imports_what_has_moved_by_its_old_name():
    moved = {"a.new.pods": "a.old.pods", "b.live.chain": "b.links"}
    source = (
        "from a.new.pods import Pod, read\nfrom a.new import pods as make\nfrom b.live import chain\nfrom a import x"
    )
    assert against.with_old_names(source, moved).splitlines() == [
        "from a.old.pods import Pod, read",
        "from a.old import pods as make",
        "from b import links as chain",
        "from a import x",
    ]


def test_a_figure_that_one_side_lacks_or_that_was_zero_counts_as_worse():
    assert against.ratios({"a": 3, "b": 0, "c": 1, "d": 1}, {"a": 2, "b": 0, "c": 0, "e": 1}) == {
        "a": 1.5,
        "b": 1,
        **dict.fromkeys("cde", inf),
    }


def test_the_sides_take_turns_and_only_a_loss_that_lasts_is_marked(monkeypatch, capsys):
    def measure(_name, side, _folder):
        turns.append(side)
        return (
            {"noisy": 2.0 if len(turns) == 1 else 1.05, "slower": 1.2} if side == "new" else {"noisy": 1, "slower": 1}
        )

    turns = []
    monkeypatch.setattr(against, "measure", measure)
    assert against.compare("diagnose", ("new", "old"), None) == ["diagnose: slower"]
    assert turns == ["new", "old", "old", "new", "new", "old"]
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if "WORSE" in line] == ["slower"]
