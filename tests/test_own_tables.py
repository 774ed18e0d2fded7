"""A user's tables, as people really save them."""

import numpy as np
import pandas as pd
import pytest
from helpers import BRIEF, sensor_table

import lab
from lab.data.loading import load_problem
from lab.data.readers import sheets
from lab.errors import ConfigError, DataError, DataWarning
from lab.store.files import csv_text
from lab.training.resolve import resolve

pytestmark = pytest.mark.filterwarnings("ignore::lab.errors.DataWarning")
TABLE = sensor_table()
CSV = TABLE.to_csv(index=False)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",")
SPELLINGS = {
    "german.csv": GERMAN,
    "marked.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "tabs.tsv": TABLE.to_csv(index=False, sep="\t", na_rep="N/A"),
    "titled.csv": "Trees of 2026;;;;\nExported, unchecked;;;;\n;;;;\n" + GERMAN + ";;;;\n\n",
    "gappy.csv": "\n" + CSV.replace("\n", "\n\n , , , , \n", 7),
    "reordered.csv": TABLE.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "totalled.csv": CSV.replace("\n", "\n,(m),[kg],,\n", 1) + "Total,450.2,1e5,,\n",
    "units.csv": CSV.replace("\n", "\n,m,kg,,\n", 1),
    "decomposed.csv": CSV.replace("Süd", "Su\u0308d."),
    "mistyped.csv": CSV.replace(",oak", ",OAK", 1).replace(",oak", ",oak.", 1),
    "indexed.csv": TABLE.to_csv(),
    "quoted.csv": TABLE.to_csv(index=False, decimal=","),
    "thousands.csv": TABLE.assign(mass=TABLE["mass"].map("{:,.1f}".format, na_action="ignore")).to_csv(index=False),
    "shouted.csv": TABLE.assign(site=TABLE["site"].str.upper() + " ").to_csv(index=False),
}


def problem_of(source, target=None, **settings):
    return load_problem(resolve(source=source, target=sensor_table(True) if target is None else target, **settings))


def saved(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return tmp_path / name


@pytest.mark.parametrize("name", [*SPELLINGS, "book.xlsx", "columns.parquet"])
def test_every_spelling_gives_the_same_problem(name, tmp_path):
    if name.endswith("xlsx"):
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame(["Trees of 2026"]).to_excel(book, header=False, index=False)
            TABLE.to_excel(book, index=False, startrow=2)
    elif name.endswith("parquet"):
        TABLE.set_index("id").to_parquet(tmp_path / name)
    else:
        saved(tmp_path, SPELLINGS[name], name)
    clean, found = problem_of(TABLE, TABLE), problem_of(tmp_path / name, tmp_path / name)
    np.testing.assert_allclose(found.source.train.x, clean.source.train.x, atol=1e-6)
    np.testing.assert_allclose(problem_of(TABLE, tmp_path / name).target.train.x, clean.target.train.x, atol=1e-6)
    assert found.source.classes == ("elm", "fir", "oak") and np.array_equal(found.target.train.y, clean.target.train.y)
    assert list(map(int, found.target.train.names)) == list(range(90))


@pytest.mark.parametrize("name", ["id", "Sample ID", "treeId", "serial", "code", "TREENO", "ID_code"])
def test_an_id_never_becomes_a_feature(name):
    ids = [f"T-{number}" for number in range(90)] if name == "code" else np.arange(90) + 500
    ids = np.random.default_rng(0).permutation(90_000)[:90] if name.startswith(("TREE", "ID")) else ids
    source = TABLE.drop(columns="id").assign(**{name: ids})
    assert [column.name for column in problem_of(source).table.columns] == ["mass", "site", "width"]


def test_numbers_gaps_and_categories_are_encoded_from_the_source():
    problem = problem_of(TABLE, sensor_table(True).assign(site=["east", *["west"] * 89]))
    source, target = problem.source.train.x, problem.target.train.x
    assert source.shape == (90, 6) and source[:, 2].sum() == 9 and not target[1:, 3:].any()
    assert source[:, 1].mean() == pytest.approx(0, abs=1e-5) and target[:, 1].mean() > 0.2


def test_the_label_column_is_found_where_it_is_obvious():
    source = TABLE.rename(columns={"label": "species"})
    assert problem_of(source, source.drop(columns="species")).source.classes == ("elm", "fir", "oak")
    with pytest.raises(DataError, match="`label_column`"):
        problem_of(source, source)
    assert problem_of(source, source, label_column="Species").target.train.y is not None
    with pytest.raises(ConfigError, match="Did you mean 'species'"):
        problem_of(source, source, label_column="specis")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("width", "length"), "lacks columns that the source has: width"),
        (CSV.replace("mass", "Width"), "two columns called 'width'"),
        (CSV.replace(str(TABLE["width"][5]), "3.1 cm", 1), "holds numbers, but also '3.1 cm'"),
        ('width,mass,site\n3,"1,234",a\n4,"1,567",b\n', "1,234 .* decimal comma or a thousands comma"),
        ("width;mass;site\n3;1.250;a\n4;980;b\n", "1.250 .* thousands point"),
        ("width,mass,site\n", "no rows"),
        ("", "is empty"),
        (CSV + "1,2,3,4,5,6,7\n", "Cannot read"),
        (TABLE.assign(width=TABLE["width"] / 255, mass=TABLE["mass"] / 255).to_csv(index=False), "different units"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_safely_is_explained(text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        problem_of(TABLE, saved(tmp_path, text))


def test_prediction_streams_and_keeps_ids(tmp_path, monkeypatch):
    target = sensor_table(True)
    run = lab.train(
        source=TABLE, target=target.drop(columns="label"), progress=False, **BRIEF | {"pretrain_steps": 100}
    )
    whole = run.predict(target)
    assert whole["input"].tolist() == target["id"].tolist() and (whole["prediction"] == target["label"]).mean() > 0.85
    monkeypatch.setattr(sheets, "CHUNK_CELLS", 35)
    pd.testing.assert_frame_equal(
        run.predict(saved(tmp_path, target.to_csv(index=False, sep=";", decimal=","))), whole, atol=1e-5
    )


def test_text_stays_text_in_a_csv():
    table = pd.DataFrame({"input": ["=1+1", "@x", "-2", "a,b", "+cmd"], "=n": -1.5})
    assert csv_text(table).splitlines() == [
        "input,'=n",
        "'=1+1,-1.5",
        "'@x,-1.5",
        "-2,-1.5",
        '"a,b",-1.5',
        "'+cmd,-1.5",
    ]


def test_a_plain_arrays_columns_may_have_any_scale(tmp_path):
    import onnxruntime

    x = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32) * np.float32([1e-3, 1e4, 1, 0])
    run = lab.train(source=(x, x[:, 0] > 0), target=x, progress=False, **BRIEF | {"pretrain_steps": 150})
    lab.export(run, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], {"inputs": x})[0]
    assert run.summary["source_accuracy"] > 0.9
    assert [run.classes[index] == "True" for index in exported] == run.predict(x)["prediction"].tolist()


def test_a_feature_is_never_guessed_to_be_the_label():
    source = TABLE.rename(columns={"label": "outcome", "site": "category"})
    assert problem_of(source, source.drop(columns="outcome")).source.classes == ("elm", "fir", "oak")
    ambiguous = TABLE.rename(columns={"label": "target"})
    for pair in ((source, source), (ambiguous, ambiguous.drop(columns="site"))):
        with pytest.raises(DataError, match="`label_column`"):
            problem_of(*pair)


def test_codes_ids_and_labels_keep_their_spelling(tmp_path):
    source = "tree_id,code,w,label\n" + "".join(
        f"{n:03},{['01', 'A1'][n % 2]},{n % 7},1.1{'0' * (n % 2)}\n" for n in range(30)
    )
    one = saved(tmp_path, "tree_id,code,w\n007,01,3\n008,01,4\n", "one.csv")
    run = lab.train(source=saved(tmp_path, source), target=one, progress=False, **BRIEF)
    assert run.classes == ["1.1", "1.10"] and run.problem.target.train.x[:, 1].all()
    two = saved(tmp_path, "tree_id,code,w\n007,01,3\n009,A1,4\n", "two.csv")
    assert run.predict(one)["input"][0] == "007"
    assert run.predict(one)["confidence"][0] == pytest.approx(run.predict(two)["confidence"][0])


def test_rows_called_total_and_columns_of_file_names_are_data(tmp_path):
    text = "kind,w,label,file\n" + "".join(f"{['part', 'total'][n % 2]},0.{n},{n % 3},i{n}.png\n" for n in range(12))
    assert len(problem_of(path := saved(tmp_path, text), path).source.train) == 12


def test_points_in_any_units_train_and_other_units_are_refused_later():
    x = np.random.default_rng(0).normal([0, 5e4], [0.1, 1.5e4], (300, 2))
    run = lab.train(source=(x, x[:, 0] > 0), target=x, progress=False)
    assert (
        run.summary["source_accuracy"] > 0.95 and lab.analysis.boundaries.boundaries(run)["before_scores"].std() > 0.3
    )
    with pytest.raises(DataError, match="different units"):
        run.predict(x * 255)


def features_of(problem):
    return [column.name for column in problem.table.columns]


def test_a_second_copy_of_the_labels_is_never_a_feature():
    codes = {"oak": 1, "elm": 2, "fir": 3}
    source, target = (t.assign(kind=t["label"], label_code=t["label"].map(codes)) for t in (TABLE, sensor_table(True)))
    assert features_of(problem_of(source, target)) == ["mass", "site", "width"]
    source, target = (t.drop(columns="label").assign(tree=t["label"]) for t in (TABLE, sensor_table(True)))
    assert features_of(problem_of((source, source["tree"]), (target, target["tree"]))) == ["mass", "site", "width"]
    source, target = (t.assign(bark=t["label"].map(codes)) for t in (TABLE, sensor_table(True)))
    honest = problem_of(source, target)
    assert "bark" in features_of(honest) and "give the label away" in " ".join(honest.notes)


def test_a_feature_called_class_is_not_guessed_to_be_the_label():
    table = TABLE.rename(columns={"site": "class", "label": "species"})
    with pytest.raises(DataError, match="Which column holds the labels"):
        problem_of(table, table.drop(columns="species"))


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_one_column_in_other_units_is_refused(factor):
    source = TABLE.assign(height=TABLE["width"] + 1, girth=TABLE["width"] + 2)
    with pytest.raises(DataError, match="'mass'.*different units"):
        problem_of(source, source.assign(mass=source["mass"] * factor))


def test_a_column_of_which_the_target_says_nothing_is_not_learned_from():
    target = sensor_table(True).assign(mass=np.nan, site="new plant")
    problem = problem_of(TABLE, target)
    assert features_of(problem) == ["width"] and "(empty in the target): mass" in " ".join(problem.notes)
    run = lab.train(source=TABLE, target=TABLE, progress=False, **BRIEF)
    with pytest.warns(DataWarning, match="empty or all new: site, mass"):
        run.predict(target)


@pytest.mark.parametrize("names", [{"serial_no": range(7000, 7090)}, {"customer": [f"c{n}" for n in range(90)]}])
def test_predictions_carry_an_id_that_was_found_by_its_values(names):
    table = TABLE.drop(columns="id").assign(store_id=1, **names)
    run = lab.train(source=table, target=table, progress=False, **BRIEF)
    (values,) = names.values()
    assert run.predict(table.iloc[[50, 7]])["input"].tolist() == [str(values[50]), str(values[7])]


def test_missing_labels_are_no_class(tmp_path):
    gappy = TABLE.assign(label=TABLE["label"].mask(TABLE.index < 5))
    assert problem_of(saved(tmp_path, gappy.to_csv(index=False, na_rep="NA"))).source.classes == ("elm", "fir", "oak")
    regions = TABLE.replace({"label": {"oak": "NA", "elm": "EU", "fir": "AS"}})
    assert problem_of(saved(tmp_path, regions.to_csv(index=False)), regions).source.classes == ("AS", "EU", "NA")
    with pytest.raises(DataError, match="5 of the source's labels are missing"):
        problem_of((np.ones((90, 3)), gappy["label"]), np.ones((90, 3)))


def test_percentages_are_numbers_and_a_column_of_mostly_remarks_is_refused(tmp_path):
    shares = TABLE.assign(width=TABLE["width"] / 100)
    written = saved(tmp_path, TABLE.assign(width=TABLE["width"].map("{}%".format)).to_csv(index=False))
    np.testing.assert_allclose(problem_of(written, shares).source.train.x, problem_of(shares, shares).source.train.x)
    with pytest.raises(DataError, match="but also '<LOD'"):
        problem_of(TABLE.assign(width=TABLE["width"].astype(str).mask(TABLE.index % 3 > 0, "<LOD")))


def test_a_column_that_is_filled_only_late_in_the_target_is_kept():
    target = sensor_table(True, rows=6000)
    assert "mass" in features_of(problem_of(TABLE, target.assign(mass=target["mass"].mask(target.index < 5500))))


@pytest.mark.filterwarnings("error::lab.errors.DataWarning")
def test_a_column_that_is_empty_only_at_the_top_of_a_long_file_is_not_called_empty(tmp_path, monkeypatch):
    with pytest.warns(DataWarning):
        run = lab.train(source=TABLE, target=TABLE, progress=False, **BRIEF)
    TABLE.assign(mass=TABLE["mass"].where(TABLE.index > 40), site="new").to_csv(tmp_path / "long.csv", index=False)
    monkeypatch.setattr(sheets, "CHUNK_CELLS", 150)
    with pytest.warns(DataWarning, match=r"empty or all new: site\."):
        assert len(run.predict(tmp_path / "long.csv")) == len(TABLE)
