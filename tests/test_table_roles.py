"""What a table's columns are taken for, and how answers line up with the user's rows."""

import csv
import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest
from helpers import BRIEF, sensor_table

import lab
from lab.analysis.preview import column_roles, preview
from lab.config import Config
from lab.data.loading import load_problem, rows_as_written
from lab.data.readers.cells import as_numbers
from lab.data.readers.sheets import read_table
from lab.errors import ConfigError, DataError, in_terms
from lab.runs.predictions import write_target_predictions
from lab.training.resolve import as_command, resolve

pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
ROWS = 600
SOURCE, TARGET = (sensor_table(shifted, ROWS).drop(columns="id").sample(frac=1, random_state=0) for shifted in (0, 1))
DRAW = np.random.default_rng(0)
SECONDS = 1_704_067_200 + DRAW.integers(0, 86400 * 60, ROWS)
DAYS = pd.to_datetime(SECONDS, unit="s")
CLASS = pd.factorize(SOURCE["label"])[0]
SHOPS = DRAW.permutation(30).reshape(3, 10)[CLASS, DRAW.integers(0, 10, ROWS)] + 100  # each shop sells one kind


def files(tmp_path, source, target):
    source.to_csv(tmp_path / "source.csv", index=False)
    target.to_csv(tmp_path / "target.csv", index=False)
    return {"source": tmp_path / "source.csv", "target": tmp_path / "target.csv"}


def roles_of(**request):
    return preview(resolve(**request)).columns.set_index("column")["role"].to_dict()


def test_each_kind_of_column_gets_its_role(tmp_path):
    columns = {
        "unix": (SECONDS, "ignored"),
        "milli": (SECONDS * 1000, "ignored"),
        "clock": (SECONDS + 0.25, "ignored"),
        "packed": (DAYS.strftime("%Y%m%d").astype(int), "ignored"),
        "iso": (DAYS.strftime("%Y-%m-%d"), "ignored"),
        "german": (DAYS.strftime("%d.%m.%Y"), "ignored"),
        "shop": (SHOPS, "category"),
        "area": ([f"{shop:05}" for shop in DRAW.integers(0, 9, ROWS)], "category"),
        "fault_code": (DRAW.integers(1, 6, ROWS), "category"),
        "zip": (DRAW.integers(10_000, 99_999, ROWS), "ignored"),
        "children": (DRAW.choice(["0", "1", "2", "3+"], ROWS), "category"),
        "age": (20 + 10 * CLASS + DRAW.integers(0, 25, ROWS), "number"),
        "peaked": (np.where(CLASS == 1, DRAW.integers(8, 13, ROWS), DRAW.integers(0, 21, ROWS)), "number"),
        "count": (DRAW.poisson(1 + 2 * CLASS), "number"),
        "noise": (DRAW.integers(0, 40, ROWS), "number"),
        "revenue": (DRAW.integers(10**6, 3 * 10**9, ROWS), "number"),
        "reaction_time": (DRAW.normal(300, 20, ROWS), "number"),
        "member": (DRAW.random(ROWS) < 0.5, "number"),
        "price": ([f"${value:,.2f}" for value in DRAW.uniform(5, 3000, ROWS)], "number"),
        "remark": ([f"seen by {number}, twice" for number in range(ROWS)], "ignored"),
    }
    extra = {name: values for name, (values, _) in columns.items()}
    source = SOURCE.assign(**extra, year=2023 + CLASS % 2, idle=0)
    found = roles_of(**files(tmp_path, source, TARGET.assign(**extra, year=2025, idle=DRAW.normal(500, 9, ROWS))))
    usual = {"width": "number", "mass": "number", "site": "category", "label": "label"}
    assert found == usual | {name: role for name, (_, role) in columns.items()} | {"year": "ignored", "idle": "ignored"}


def test_the_type_category_and_a_named_index_are_heeded():
    index = pd.Index(DRAW.permutation(10**5)[:ROWS], name="patient")
    source = SOURCE.assign(ward=pd.Categorical(DRAW.integers(0, 4, ROWS)), band=pd.cut(SOURCE["width"], 3)).set_axis(
        index
    )
    found = roles_of(source=source, target=source)
    assert (found["ward"], found["band"], found["patient"]) == ("category", "category", "id")


def test_the_user_has_the_last_word_on_roles(tmp_path):
    request = files(tmp_path, *(table.assign(unix=SECONDS, grade=SHOPS % 4) for table in (SOURCE, TARGET)))
    chosen = {"unix": "number", "GRADE": "category", "mass": "ignored", "site": "label", "label": "ignored"}
    problem = load_problem(config := resolve(**request, roles=chosen))
    assert [(c.name, len(c.levels)) for c in problem.table.columns] == [("grade", 4), ("unix", 0), ("width", 0)]
    assert problem.source.classes == ("Süd", "east", "north")
    assert Config(roles="a=id, b c=ignored").roles == {"a": "id", "b c": "ignored"}
    assert "roles=" in as_command(config.request()) and resolve(**config.request()) == config
    with pytest.raises(ConfigError, match="Did you mean 'mass'"):
        load_problem(resolve(**request, roles={"mas": "id"}))
    with pytest.raises(DataError, match="'site'.* holds no number"):
        load_problem(config := resolve(**request, roles={"site": "number"}))
    assert len(column_roles(config)) == 6


@pytest.mark.parametrize(
    ("cells", "mark", "numbers"),
    [
        (["$1,200.50", "-$3", "($4.25)", "7", "$-2"], ".", [1200.5, -3, -4.25, 7, -2]),
        (["1.200,50 €", "3 €", "4,5-"], ",", [1200.5, 3, -4.5]),
        (["₹1,23,456", "₹5"], ".", [123456, 5]),
        (["3.1 cm", "4cm", "0", "n/a"], ".", [3.1, 4, 0, np.nan]),
        (["TRUE", "false", "90+", "<0.5", "12%"], ".", [1, 0, 90, 0.5, 0.12]),
    ],
)
def test_numbers_as_people_write_them(cells, mark, numbers):
    found = as_numbers(pd.Series(cells), mark)
    np.testing.assert_allclose(found.values, numbers)
    assert not found.other.any()


@pytest.mark.parametrize(
    "cells", [["5 kg", "6 kg", "700 g"], ["$5", "$6", "€7"], ["900", "950", "1.2k"], ["1", "2", "3 m"]]
)
def test_a_cell_in_another_unit_is_no_number(cells):
    assert as_numbers(pd.Series(cells), ".").other.tolist() == [False, False, True]


def test_the_column_that_the_target_withholds_is_the_label_and_a_missing_feature_is_named():
    source, target = (table.rename(columns={"label": "tree"}) for table in (SOURCE, TARGET))
    for withheld in (
        target.drop(columns="tree"),
        target.drop(columns=["site", "tree"]),
        target.assign(tree=None),
        target.assign(tree="?").drop(columns="site"),
    ):
        assert roles_of(source=source, target=withheld)["tree"] == "label"
    for lacking in (["site"], ["width"]):
        with pytest.raises(DataError, match=f"The target lacks, or leaves empty: {', '.join(lacking)}"):
            roles_of(source=source, target=target.drop(columns=lacking))
    with pytest.raises(DataError, match="lacks columns that the source has: width.*'widht'"):
        roles_of(source=source, target=target.drop(columns="tree").rename(columns={"width": "widht"}))
    assert (
        roles_of(source=source, target=target.drop(columns="tree").rename(columns={"site": "sites"}))["tree"] == "label"
    )


def test_where_a_column_stands_does_not_make_it_the_label():
    source = SOURCE.rename(columns={"label": "tree"})[["width", "tree", "mass", "site"]]
    with pytest.raises(DataError, match="The target lacks, or leaves empty: site"):
        roles_of(source=source, target=source.drop(columns="site"))
    for target in (source.drop(columns="tree"), source.assign(tree=None).drop(columns="site")):
        assert roles_of(source=source, target=target)["tree"] == "label"
    ship = source.drop(columns="tree").assign(site=np.where(source["mass"] > 1700, "a", "b"))
    assert roles_of(source=ship.assign(saved=CLASS // 2)[["saved", *ship]], target=ship)["saved"] == "label"


def test_a_message_is_in_the_terms_of_its_interface():
    message = "Name it with `label_column`, not `this`."
    assert in_terms(message, "command") == "Name it with --label-column, not `this`."
    assert "--" not in in_terms(message, "dashboard")


def test_a_table_of_only_text_says_so(tmp_path):
    table = pd.DataFrame({"review": [f"it was {n}, really" for n in range(40)], "label": ["good", "bad"] * 20})
    with pytest.raises(DataError, match=r"does not read free text.*review \(free text\)"):
        roles_of(**files(tmp_path, table, table[["review"]]))
    with pytest.raises(DataError, match="has only the column 'review'"):
        roles_of(**files(tmp_path, table[["review"]], table))


def test_a_partly_labelled_target_keeps_its_labels_out_of_training():
    labels = TARGET["label"].str.upper().where(np.arange(ROWS) % 250 == 0)
    expected = dict(zip((0, 250, 500), TARGET["label"].iloc[::250], strict=True))
    x = SOURCE[["width"]].assign(a=1, b=2).to_numpy()
    for source, target in ((SOURCE, TARGET.assign(label=labels)), ((x, SOURCE["label"]), (x, labels))):
        found = load_problem(resolve(source=source, target=target)).target
        assert found.train.y is None and found.test.y is None and found.partial_labels == expected


def test_answers_line_up_with_a_sheet_that_has_blank_rows(tmp_path):
    lines = TARGET[:30].assign(site="Moon", width=TARGET["width"][:30].mask(np.arange(30) == 4, 0.0000456))
    lines.loc[lines.index[:3], "site"] = "east"
    lines = lines.to_csv(index=False, float_format="%.7f").splitlines()
    (sheet := tmp_path / "sheet.csv").write_text("\n".join([*lines[:3], ",,,", "", *lines[3:], ""]))
    run = lab.train(source=SOURCE, target=sheet, progress=False, **BRIEF)
    answers, written = run.predict(sheet), pd.read_csv(write_target_predictions(run))
    for table in (answers, written):
        assert table["input"].tolist() == list(range(32))
        assert np.flatnonzero(table["prediction"].isna()).tolist() == [2, 3]
    pd.read_csv(sheet, skip_blank_lines=False).to_excel(tmp_path / "sheet.xlsx", index=False, startrow=2)
    pd.testing.assert_frame_equal(run.predict(tmp_path / "sheet.xlsx"), answers)
    assert run.problem.target.train.names[2] == "4"
    pd.testing.assert_frame_equal(run.predict(pd.read_csv(sheet, skip_blank_lines=False)), answers, atol=1e-5)
    shown = rows_as_written(run.config, run.problem, [4, 0])
    assert list(shown) == ["width", "mass", "site"] and shown.loc[4, ["width", "site"]].tolist() == [
        "0.0000456",
        "Moon",
    ]


@pytest.mark.parametrize("labels", [CLASS * 10, CLASS == 1, CLASS.astype(str), CLASS + 0.5], ids=lambda y: str(y.dtype))
def test_answers_keep_the_frames_index_and_the_labels_type(labels):
    source = SOURCE.assign(label=labels, mass=SOURCE["width"] + (CLASS == 1) * 9)
    run = lab.train(source=source, target=source, progress=False, **BRIEF | {"pretrain_steps": 60, "lr": 0.003})
    source["answer"] = run.predict(source)["prediction"]
    assert (source["answer"] == source["label"]).mean() > 0.9 and source["answer"].dtype == source["label"].dtype


def test_a_number_that_is_constant_in_the_source_has_no_say_in_an_array():
    x = np.column_stack([DRAW.normal(size=(100, 2)), np.full(100, 0.001)])
    run = lab.train(source=(x, np.eye(2)[(x[:, 0] > 0) * 1]), target=x + [0, 0, 500], progress=False, **BRIEF)
    pd.testing.assert_frame_equal(run.predict(x + [0, 0, 500]), run.predict(x))
    assert run.predict(x)["prediction"].dtype == np.int64


def test_other_formats_and_one_hot_labels_give_the_same_problem(tmp_path):
    SOURCE.to_csv(tmp_path / "a.csv.gz", index=False)
    SOURCE.to_csv(tmp_path / "a.csv.zip", index=False)
    SOURCE.to_csv(tmp_path / "excel.csv", index=False, encoding="cp1252")
    SOURCE.to_csv(tmp_path / "unicode.txt", index=False, encoding="utf-16", sep="\t")
    SOURCE.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    SOURCE.to_json(tmp_path / "a.json", orient="records")
    pd.get_dummies(SOURCE, columns=["label"]).to_csv(tmp_path / "one-hot.csv", index=False)
    clean = load_problem(resolve(source=SOURCE, target=TARGET))
    for source in [
        *filter(lambda path: path.is_file(), tmp_path.iterdir()),
        (SOURCE.iloc[:, :3], pd.get_dummies(SOURCE["label"])),
    ]:
        found = load_problem(resolve(source=source, target=TARGET))
        assert found.source.manifest() | {"name": ""} == clean.source.manifest() | {"name": ""}, source
        assert found.table.columns == clean.table.columns and found.source.classes == clean.source.classes


def test_a_stored_run_keeps_the_columns_that_it_was_trained_on(tmp_path):
    request = files(tmp_path, *(table.assign(unix=SECONDS) for table in (SOURCE, TARGET)))
    earlier = load_problem(resolve(**request, roles={"unix": "number"}))
    again = load_problem(resolve(**request), stored=earlier.table)
    assert again.target.manifest() == earlier.target.manifest() != load_problem(resolve(**request)).target.manifest()


@pytest.mark.parametrize("seed", range(6))
def test_tables_in_random_dialects_read_back(seed, tmp_path):
    draw = random.Random(seed)
    for _ in range(10):
        separator, mark, end = draw.choice(",;\t|"), draw.choice(".,"), draw.choice(["\n", "\r\n", "\r"])
        words = ["oak", "Zürich", "a, b", "x;y", 'a 5" nail', "it's", "two\nlines", "C:\\dir", "España", "€"]
        kinds = ["number", *draw.choices(["number", "whole", "word"], k=draw.choice([2, 4, 9, 120]))]
        makers = {
            "number": lambda: round(draw.gauss(0, 2000), 2) + 0.25,
            "whole": lambda: draw.randrange(1000),
            "word": lambda: draw.choice(words),  # noqa: B023
        }
        rows = [[makers[kind]() for kind in kinds] for _ in range(draw.choice([5, 30]))]
        names = [f"c{number}{draw.choice(['', ' (m, s)', ' x'])}" for number in range(len(kinds))]
        writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end, quoting=draw.choice([0, 1]))
        writer.writerows(draw.choice([[], [["Trees, 2026"], []], [["Trees", *[""] * (len(kinds) - 1)]]]) + [names])
        for row in rows:
            writer.writerow(
                f"{cell:.2f}".replace(".", mark) if isinstance(cell, float) else str(cell).replace("\n", end)
                for cell in row
            )
            writer.writerows([[]] * (draw.random() < 0.05))
        content = text.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        path = tmp_path / draw.choice(["a.csv", "a.txt", "a.csv.gz"])
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        table = read_table(path, lambda name: False)
        assert list(table) == names, content[:300]
        for name, kind, cells in zip(names, kinds, zip(*rows, strict=True), strict=True):
            if kind == "word":
                assert table[name].tolist() == list(cells), content[:300]
            else:
                np.testing.assert_allclose(as_numbers(table[name], table.attrs["decimal"]).values, cells)


def test_quantities_that_resemble_times_codes_or_ids_stay_numbers(tmp_path):
    draw = np.random.default_rng(1)
    columns = {
        "revenue": draw.normal(1.4e9, 5e7, ROWS).round(),
        "response_time": draw.random(ROWS),
        "index": draw.normal(1.5, 0.1, ROWS),
        "code_lines": draw.integers(1, 120, ROWS),
    }
    target = TARGET.assign(**columns).assign(response_time=columns["response_time"] + 2)
    roles = roles_of(**files(tmp_path, SOURCE.assign(**columns), target))
    assert {roles[name] for name in columns} == {"number"}


@pytest.mark.parametrize(("lacking", "filled"), [("site", True), ("result_unit", True), ("result_unit", False)])
def test_a_last_column_that_goes_with_the_labels_is_not_taken_for_them(lacking, filled, tmp_path):
    draw = np.random.default_rng(1)
    good = draw.random(ROWS) < 0.5
    target = pd.DataFrame({"a": 3 * good + draw.normal(size=ROWS), "grade": np.where(good, "good", "bad")})
    source = target.assign(**{lacking: np.where(draw.random(ROWS) < 0.2 + 0.6 * good, "north", "south")})
    with pytest.raises(DataError, match=f"The target lacks.*{lacking}.*Which column"):
        roles_of(**files(tmp_path, source, target if filled else target.assign(grade=None)))


def test_labels_that_differ_only_in_case_are_not_merged_unsaid(tmp_path):
    source = SOURCE.assign(label=np.resize(["a", "a", "A", "b"], ROWS))
    problem = load_problem(resolve(**files(tmp_path, source, TARGET.drop(columns="label"))))
    assert any("other spellings of a class: A." in note for note in problem.source.notes)
    pair = np.eye(40, 3), np.resize(["a", "A", "b"], 40)
    assert any("other spellings of a class: a." in n for n in load_problem(resolve(source=pair, target=pair)).notes)
