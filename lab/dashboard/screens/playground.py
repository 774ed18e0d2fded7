"""The first screen: two methods race on data in the plane, retrained at every change."""

import streamlit as st

from lab import figures
from lab.analysis.cache import listening
from lab.analysis.playground import Play, outcome, score_table
from lab.dashboard import address, play_controls
from lab.dashboard.play_controls import LANES
from lab.dashboard.presets import PRESETS
from lab.dashboard.terms import in_page_terms
from lab.dashboard.widgets import about_method, chart, downloads, literal
from lab.errors import LabError
from lab.figures.race import CURVES

MEASURES = {
    "accuracy": "**Accuracy** is the share of target points answered rightly. Their labels only score.",
    "H-score": "**H-score** is high only if known classes are right and new ones get “unknown”.",
}
PROMPT = "Press Play, and watch what happens to the crosses, in the plane and in the features."
GUIDE = {
    "The plane": "Each shade is the class that the model answers there, and the thick line is its boundary. Dropout "
    "switches off units at random, which makes many classifiers out of one. The thin lines are ten of them. Where "
    "they fan out, the model is **uncertain**: the source had no points there to settle the matter.",
    "The features": "The network is a feature extractor F with a classifier C on top. The lower panels show F's 15 "
    "outputs along their two main axes. C only ever sees these. Adaptation works when it brings each orange point "
    "to the source points of its own class.",
    "The curves": "Each method starts from a network trained on the source, which is “before”. Grey is the method on "
    "the left, and orange the one on the right. A dotted line is the loss on the source's labels. A solid one is "
    "the method's own loss, which uses no labels, so a fall does not prove that accuracy rose.",
}

values = play_controls.settings()
toy = play_controls.toy(values)
controls, stage = st.columns([1, 3], gap="medium")
with controls, st.container(gap="xsmall"):
    st.title("Playground", anchor=False)
    st.caption("A network learns from the labelled **source**. Can it fit the shifted, unlabelled **target**?")
    play_controls.choose("shape", "Shape", label_visibility="collapsed")
    shift, learner = st.tabs(["The target", "The methods"])
    with shift, st.container(gap="xsmall"):
        play_controls.sliders(play_controls.TARGET, values)
    tool = play_controls.point_tools(toy)

with stage, st.container(gap="xsmall"):
    preset, story = play_controls.presets(values), st.container(key="story")
    *lanes, key = st.container(key="lanes").columns([(1 - CURVES) / 2] * 2 + [CURVES])
    *lanes, key = (column.container(gap="xxsmall") for column in (*lanes, key))
    for (name, label), lane in zip(LANES.items(), lanes, strict=True):
        with lane:
            play_controls.choose(name, label, label_visibility="collapsed")
    with key:
        look = {"label_visibility": "collapsed", "required": True, "width": "stretch"}
        shade = address.choice(st.segmented_control, "Shade by", "shade", ["class", "uncertainty"], "class", **look)
    slot = st.container(key="race").empty()
names = {name: f"**{values[name]}**" for name in LANES}
if preset and not toy.added:
    story.markdown(PRESETS[preset].text.format(**names))

# The points come first, since they need no training and no torch.
scene = Play(toy, seed=values["seed"]).scene()
key.caption(MEASURES[str(scene["measure"])])
if st.session_state.get("drawn") != (toy, values):
    with slot:
        chart(figures.playground(scene, scene), "points", None, height="stretch", toolbar=False)
for name, lane in zip(LANES, lanes, strict=True):
    lane.caption(about_method(values[name]))
with learner, st.container(gap="xsmall"):
    play_controls.learner_sliders(values)
    st.caption("F is the feature extractor, and C the classifier on top of it.")

try:
    # Streamlit can end a run that a later change has outdated whenever its state is read.
    with listening(lambda share, doing: st.session_state.get("drawn")):
        animations = [play_controls.play(values, name).animation() for name in LANES]
except LabError as error:
    slot.error(literal(in_page_terms(error)))
    st.session_state.pop("drawn", None)
    st.stop()
figure = figures.playground(*animations, uncertainty=shade == "uncertainty", clickable=tool is not None)
plot, clicks = f"plot-{tool}-{len(toy.points)}", {}
if tool is not None:
    clicks = {"on_select": lambda: play_controls.add_points(st.session_state[plot].selection.points, tool or 0)}
with slot:
    chart(figure, "playground", None, key=plot, height="stretch", toolbar=False, selection_mode="points", **clicks)
st.session_state["drawn"] = toy, values

if not preset or toy.added:
    still = values["dropout_f"] == values["dropout_c"] == 0
    hint = "With no dropout there is one classifier, and so no uncertainty." if still else PROMPT
    result = outcome(*animations)
    story.markdown(f"{literal(result)} {hint * (still or len(result) < len(PROMPT))}")  # two lines hold both
for (title, words), column in zip(GUIDE.items(), st.columns(3, gap="medium"), strict=True):
    column.markdown(f"**{title}.** {words}")
downloads(figure, "playground", lambda: score_table(*animations))
