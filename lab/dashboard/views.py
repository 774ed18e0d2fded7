"""The views of a finished run. Each waits for its analyses, which run elsewhere, and then draws its figures."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import streamlit as st

from lab import figures
from lab.analysis import curves, diagnostics
from lab.analysis.boundaries import boundaries, grid_table, is_planar
from lab.analysis.embeddings import embedding, embedding_table
from lab.analysis.gradcam import gradcam, map_table
from lab.analysis.outputs import has_images, has_labels, outputs, pictures, sample_table
from lab.dashboard import address
from lab.dashboard.export_view import export_view
from lab.dashboard.labelling import label_view
from lab.dashboard.report_view import report_view
from lab.dashboard.run_widgets import curve_panel, ready, run_id
from lab.dashboard.unknowns_view import unknowns_view
from lab.dashboard.widgets import chart, literal, section
from lab.data.domain import fixed_sample
from lab.figures.maps import COLOURINGS, selected
from lab.figures.pictures import gallery
from lab.runs.run import Run
from lab.training.resolve import as_command

MAPS = {"pca": "PCA", "tsne": "t-SNE", "umap": "UMAP"}
SHOWN = 24
EXPLAINED = 8


def _curves(run: Run) -> None:
    section(
        "Learning curves",
        "Once adaptation starts, uncertainty on the target should fall as target accuracy rises and source accuracy "
        "holds. A jump at the edge of the shading is the target's normalisation statistics alone.",
    )
    curve_panel(run)


def _boundary(run: Run) -> None:
    section(
        "Decision boundary",
        "The dropout classifiers fan out where the source has no data. Adaptation moves the boundary off the target.",
    )
    if ready(run, boundaries):
        chart(figures.boundaries(run).update_layout(height=400), "boundaries", lambda: grid_table(boundaries(run)))


def _selection(run: Run, stage: str, domain: str, rows: list[int]) -> None:
    """The samples that were selected in a stage's map, with that stage's predictions."""
    table, some = sample_table(run, domain).loc[rows], [rows[place] for place in fixed_sample(len(rows), SHOWN)]
    drawn = f"; a random {SHOWN} are shown" * (len(rows) > SHOWN and has_images(run))
    st.caption(f"{len(rows):,} selected from the {domain}{drawn}, with their predictions **{stage}** adaptation.")
    if not has_images(run):
        st.dataframe(
            table.filter(regex=f"^input$|^label$|_{stage}$"), hide_index=True, height=min(380, 38 + 35 * len(rows))
        )
    elif ready(run, pictures, domain, some):
        answers = zip(table[f"prediction_{stage}"][some], table["label"][some], strict=True)
        captions = [answer + (label and f"\ntrue: {label}") for answer, label in answers]
        figure = gallery(pictures(run, domain, some)["images"], captions, columns=6, cell=60)
        chart(figure, f"selected-{stage}-{domain}", table.copy, toolbar=False)


def _features(run: Run) -> None:
    maps, samples = st.columns([8, 5])
    with maps, st.container(gap="xsmall"):
        section("Features", "After adaptation the target should lie among the source, in tight clusters of one class.")
        with st.container(horizontal=True, vertical_alignment="center"):
            look: dict[str, Any] = {"label_visibility": "collapsed", "format_func": MAPS.get, "required": True}
            method = address.choice(st.segmented_control, "Map", "map", list(MAPS), "pca", **look)
            colourings = [name for name in COLOURINGS if name != "error" or has_labels(run)]
            look = {"label_visibility": "collapsed", "format_func": "Colour by {}".format, "width": 220}
            colour = address.choice(st.selectbox, "Colour by", "colour", colourings, colourings[0], **look)
        if not ready(run, embedding, "pca"):
            return
        if method != "pca" and not ready(run, embedding, method):
            st.caption(f"This is PCA, until {MAPS[method]} is ready.")
            method = "pca"
        key, figure = f"map-{run_id(run)}-{method}-{colour}", figures.embedding(run, method, colour)
        event = chart(figure, method, lambda: embedding_table(run, method), key=key, on_select="rerun", height=380)
    with samples, st.container(gap="xsmall"):
        if not (chosen := selected(figure, event.selection.points)):
            st.info("Draw around points in either map to see their samples here.")
            st.caption(
                "A map flattens the features, which are what the classifier sees. PCA keeps the large distances. t-SNE "
                "and UMAP keep each point's neighbours, so their distances between clusters mean little."
            )
        for (stage, domain), rows in chosen.items():
            _selection(run, stage, domain, rows)


def _explain(run: Run, name: str, rows: list[int], explain: int | None = None, domain: str = "target") -> None:
    if ready(run, gradcam, domain, rows, explain):
        chart(
            figures.gradcam(run, rows, explain, domain),
            f"gradcam-{name}",
            lambda: map_table(run, domain, rows, explain),
        )


def _gradcam(run: Run) -> None:
    section(
        "Grad-CAM",
        "Bright regions count most towards the class named below each map. An adapted model should look "
        "at the object, not at its setting.",
    )
    if not ready(run, outputs):
        return
    left, middle, right = st.columns([1, 3, 2])
    domain = left.selectbox("Domain", ["target", "source"])
    names = [f"{row.input}" + (row.label and f" ({row.label})") for row in sample_table(run, domain).itertuples()]
    first = list(range(min(4, len(names))))
    rows = middle.multiselect(
        "Images",
        range(len(names)),
        first,
        names.__getitem__,
        max_selections=EXPLAINED,
        key=f"images-{run_id(run)}-{domain}",
    )
    explain = right.selectbox(
        "Class", range(len(run.classes)), None, run.classes.__getitem__, placeholder="each model's prediction"
    )
    if rows:
        _explain(run, "chosen", rows, explain, domain)
    else:
        st.info("Choose one or more images.")
    changed = diagnostics.changes(run)
    for outcome in ("fixed", "broke") if has_labels(run) else ("changed",):
        found = changed[changed["outcome"] == outcome]
        st.subheader(
            f"What adaptation {outcome}: {len(found):,} of {len(sample_table(run)):,} images analysed", anchor=False
        )
        if len(found):
            _explain(run, outcome, found.index[:EXPLAINED].tolist())


def _disagreement(run: Run) -> None:
    section(
        "Supremum against expectation",
        "The theory bounds the target error by the largest disagreement between two classifiers, but MUDA lowers the "
        "mean. Over all pairs of 20 fixed dropout masks, the two should fall together. The band is the mean ± 1.96 "
        "standard deviations. The largest of 190 pairs usually lies above it, so the trend says more.",
    )
    table = curves.disagreement_curve(run)
    st.markdown(f"**{curves.disagreement_verdict(table)}**")
    chart(figures.disagreement(run), "disagreement", lambda: table)


def _errors(run: Run) -> None:
    if not ready(run, outputs):
        return
    if has_labels(run):
        section(
            "Confusion",
            "Shading off the diagonal marks classes that are taken for each other. A full column is a "
            "class that swallows others.",
        )
        chart(figures.confusion(run), "confusion", lambda: diagnostics.confusions(run))
        left, right = st.columns(2, gap="large")
        with left:
            section("Accuracy by class", "A gain overall can hide a class that was lost.")
            chart(figures.class_accuracy(run), "class-accuracy", lambda: diagnostics.class_accuracy(run))
        with right:
            section("Calibration", "Below the diagonal, the model is surer than it should be.")
            chart(figures.calibration(run), "calibration", lambda: diagnostics.calibration(run))
    else:
        st.info(
            "Confusion, accuracy by class and calibration need target labels. The Label view has a spot "
            "check in their place."
        )
    section(
        "Most uncertain samples", "The dropout classifiers differ most on these, so they are the first to check by eye."
    )
    table = diagnostics.most_uncertain(run, SHOWN)
    if not has_images(run):
        st.dataframe(table, hide_index=True)
    elif ready(run, pictures, "target", table.index.tolist()):
        chart(figures.most_uncertain(run, SHOWN), "most-uncertain", lambda: table)


def _details(run: Run) -> None:
    section("Details", "What it takes to repeat this run. Its folder has all of this as files.")
    st.code(as_command(run.config.request()), "bash", wrap_lines=True)
    st.code(f"run = lab.load_run({str(run.path)!r})", "python", wrap_lines=True)
    for note in run.setup["notes"]:
        st.info(literal(note))
    left, right = st.columns(2)
    left.dataframe(
        pd.DataFrame([(k, str(v)) for k, v in run.config.flat().items()], columns=["setting", "value"]), hide_index=True
    )
    right.json(
        {key: run.setup[key] for key in ("environment", "backbone", "data")} | {"summary": run.summary}, expanded=2
    )


def views_of(run: Run) -> dict[str, Callable[[Run], None]]:
    """The views that suit a run, by name."""
    views: list[tuple[str, Callable[[Run], None], bool]] = [
        ("Curves", _curves, True),
        ("Boundary", _boundary, is_planar(run)),
        ("Features", _features, True),
        ("Grad-CAM", _gradcam, has_images(run)),
        ("Disagreement", _disagreement, True),
        ("Errors", _errors, True),
        ("Unknowns", unknowns_view, run.config.universal),
        ("Report", report_view, True),
        ("Label", label_view, True),
        ("Export", export_view, True),
        ("Details", _details, True),
    ]
    return {name: view for name, view, suits in views if suits}
