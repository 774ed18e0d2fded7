"""The paper's nine figures: as they ship, and made anew for a task, a recipe and a seed."""

from functools import partial

import streamlit as st

from lab.dashboard import address
from lab.dashboard.data_notice import data_notice
from lab.dashboard.forms import IMAGES
from lab.dashboard.run_widgets import recipe_and_seed
from lab.dashboard.terms import in_page_terms
from lab.dashboard.widgets import DOWNLOAD, chart, literal
from lab.data.benchmarks.tasks import TASKS
from lab.data.loading import kinds_of
from lab.figures.html import can_write_images, image_bytes, read_figure
from lab.jobs import background_figures
from lab.paper.claims import PLANS
from lab.paper.figures import present_tasks
from lab.paper.gallery import IMAGE_FORMATS, Kept, made_figures, shipped_figures


@st.fragment(run_every=0.5)
def follow() -> None:
    """The progress of the figure that is under way. When it ends, the page is drawn again."""
    if not (job := background_figures.latest()) or not job.active:
        st.rerun()
    progress = job.progress
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(min(1.0, progress.share), f"Figure {job.number}: {literal(progress.doing)}")
        st.button("Stop", icon=":material/stop:", on_click=background_figures.stop)


def suitable_tasks(number: int) -> list[str]:
    """The figure's own tasks, and then the others of their sort: images, or points in the plane."""
    own, images = PLANS[number].tasks, {name: kinds_of([task.target]) <= IMAGES for name, task in TASKS.items()}
    return list(dict.fromkeys([*own, *(name for name in TASKS if images[name] == images[own[0]])]))


def form(number: int) -> None:
    """Ask how to make the figure, and start on it."""
    plan, job, present = PLANS[number], background_figures.latest(), present_tasks(number)
    columns, busy = st.columns([7, 3, 2.4, 3.4], vertical_alignment="bottom"), bool(job and job.active)
    task = address.choice(
        columns[0].selectbox, "Make it anew, for the task", "task", suitable_tasks(number), present[0]
    )
    request = {"task": task}
    if plan.trains:
        recipe, seed = recipe_and_seed(*columns[1:3])
        request |= {"recipe": recipe, "seeds": [(seed + step) % 2**32 for step in range(len(plan.seeds))]}
    if len(plan.seeds) > 1:
        st.caption(f"This figure takes {len(plan.seeds)} seeds, from yours upwards.")
    off = not data_notice(task) or busy
    if columns[3].button("Make it", type="primary", icon=":material/play_arrow:", disabled=off, width="stretch"):
        background_figures.start(number, **request)
        address.write(version=None)
        st.rerun()
    if busy:
        follow()
    elif job and job.number == number and job.progress.error:
        st.error(literal(in_page_terms(job.progress.error)))


def show(kept: Kept) -> None:
    """A figure, whether its claim held, and its files."""
    record, name = kept.record, f"figure-{kept.record['number']}"
    if kept.plot:
        chart(read_figure(kept.plot), name, None)
    elif kept.picture:
        st.image(str(kept.picture))
    st.markdown(f"**Here.** {literal(record['verdict'])}")
    st.caption(literal(record["caption"]))
    with st.container(horizontal=True, vertical_alignment="center"):
        about = 'This needs Chrome or Chromium, and the extra: `pip install ".[images]"`.'
        if kept.plot:
            for ending in IMAGE_FORMATS:
                content, off = partial(image_bytes, kept.plot, ending), not can_write_images()
                st.download_button(ending.upper(), content, f"{name}.{ending}", disabled=off, **DOWNLOAD)
        st.download_button("Numbers (CSV)", kept.numbers.read_bytes, f"{name}.csv", **DOWNLOAD)
        if not can_write_images():
            st.caption(f"PNG, SVG and PDF are off. {about}")


menu, stage = st.columns([1, 3.3], gap="medium")
with menu:
    st.title("Figures", anchor=False)
    titles = {number: f"**{number}.** {plan.title}" for number, plan in PLANS.items()}
    look = {"format_func": titles.get, "label_visibility": "collapsed"}
    number = address.choice(st.radio, "Figure", "figure", list(PLANS), 1, **look)
    st.caption(
        "The MUDA paper's figures, regenerated. Those that you make here or with `uda-lab figures` are kept, and runs "
        "that have finished before are used again."
    )
with stage, st.container(gap="small"):
    st.subheader(f"Figure {number}. {PLANS[number].title}", anchor=False)
    st.markdown(f"**The paper's claim.** {literal(PLANS[number].claim)}")
    with st.container():
        form(number)
    sources = {"Yours": made_figures(), "Shipped with the lab": shipped_figures()}
    versions = {
        f"{origin}: {kept.record['caption']}": kept
        for origin, figures in sources.items()
        for kept in figures
        if kept.record.get("number") == number
    }
    if versions:
        show(versions[address.choice(st.selectbox, "Version shown", "version", list(versions), next(iter(versions)))])
    else:
        st.info("This figure has not been made yet.")
