"""The form for a run's settings. It is made from the config's own fields, so a new setting needs no work here.

A field is empty, and shows the recipe's value faintly, until the user fills it in. What is filled in lives in the
page's address, so it outlasts any change of task, method or network.
"""

import re
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo

from lab import config as groups
from lab.config import TUNABLE, Config
from lab.dashboard import address
from lab.dashboard.terms import in_page_terms, label
from lab.dashboard.widgets import literal
from lab.errors import LabError
from lab.methods import BUILT_IN, find_method

Resolver = Callable[..., Config]  # takes settings as keywords
COLUMNS = 5
IMAGES = {"small-images", "photos"}
FIRST = ("backbone", "frozen", "labels", "universal", "network")  # these change the defaults of the others
OF_TABLES = ("label_column", "id_column", "roles")  # the preview of a table has its own controls for these
GROUPS: dict[str, type[groups.Settings]] = {
    "Training": groups.OptimisationSettings,
    "Network": groups.NetworkSettings,
    "Images": groups.ImageSettings,
    "Classes": groups.LabelSettings,
    "Recording": groups.ReportingSettings,
}


class Outcome(NamedTuple):
    """The config with every setting that was accepted, and the reason for each that was refused."""

    config: Config
    faults: dict[str, str]
    idle: list[str]  # filled in, but without a use in this run


def _fields(config: Config) -> dict[str, FieldInfo]:
    return Config.model_fields | find_method(config.method).Options.model_fields


def _choices(field: FieldInfo) -> list[str] | None:
    """A field's values if it has few, an empty list if it is typed in, and None if a form cannot hold it."""
    kinds = set(get_args(field.annotation)) - {NoneType} if get_origin(field.annotation) is UnionType else None
    if get_origin(field.annotation) is Literal:
        return list(map(str, get_args(field.annotation)))
    if (kinds := kinds or {field.annotation}) == {bool}:
        return ["yes", "no"]
    return [] if kinds <= {int, float, str} else None


def applies(name: str, config: Config, images: bool) -> bool:
    """Whether a setting can change this run."""
    method, pretrained = find_method(config.method), bool(config.backbone)
    cases: dict[tuple[str, ...], bool] = {
        ("backbone", "resize", "precision"): images,
        ("weights", "frozen", "image_size"): pretrained,
        ("colour", "standardise"): images and not pretrained,
        ("augment",): images and not (pretrained and config.frozen),
        ("backbone_lr_scale",): pretrained and not config.frozen,
        ("universal",): not method.rejects and not config.labels,
        ("entropy_threshold",): config.universal and not method.rejects,
        OF_TABLES: False,
    }
    known = name in (*TUNABLE, *config.options) and _choices(_fields(config)[name]) is not None
    return known and all(holds for names, holds in cases.items() if name in names)


def settle(resolve: Resolver, images: bool) -> Outcome:
    """Try the settings in the address one at a time, so that each fault belongs to one field."""
    config, accepted, faults = resolve(), dict[str, str](), dict[str, str]()
    options = (name for method in BUILT_IN for name in find_method(method).Options.model_fields)
    given = [name for name in dict.fromkeys([*FIRST, *TUNABLE, *options]) if name in address.of()]
    for name in given * 2:  # one that is refused may be waiting for a later one
        if name not in accepted and applies(name, config, images):
            try:
                config = resolve(**accepted, **{name: address.of()[name]})
            except LabError as error:
                faults[name] = re.sub(r"^Bad setting.*?: (Input )?(.)", lambda m: "It " * bool(m[1]) + m[2], str(error))
            else:
                accepted[name] = address.of()[name]
                faults.pop(name, None)
    return Outcome(config, faults, [name for name in given if name not in (*accepted, *faults, *OF_TABLES)])


def _shown(value: Any) -> str:
    return "automatic" if value is None else ("no", "yes")[value] if isinstance(value, bool) else address.text(value)


def _suits(resolve: Resolver, **settings: Any) -> bool:
    try:
        return resolve(**settings).network != "custom"
    except LabError:
        return False


def _field(name: str, outcome: Outcome, resolve: Resolver) -> None:
    field, given, usual = _fields(outcome.config)[name], address.of().get(name), outcome.config.flat()[name]
    empty = "none" if usual is None and name in ("backbone", "weights", "labels") else _shown(usual)
    look: dict[str, Any] = {"help": literal(in_page_terms(field.description or "")), "placeholder": empty}
    if choices := _choices(field):
        given = {"True": "yes", "False": "no"}.get(given or "", given)
        if name == "network":
            choices = [each for each in choices if _suits(resolve, network=each, backbone=outcome.config.backbone)]
        choices = list(dict.fromkeys([*choices, *filter(None, [given])]))
        st.selectbox(label(name), choices, None, **look, **address.bind(name, given, None))
    else:
        st.text_input(label(name), **look, **address.bind(name, given or "", None))
    if fault := outcome.faults.get(name):
        st.markdown(f":red[{literal(in_page_terms(fault[0].upper() + fault[1:]))}]")


def settings_form(resolve: Resolver, images: bool, leave_out: Sequence[str] = ()) -> Config | None:
    """A tab for each group of settings that applies. Returns the config, or None while a field is refused."""
    outcome = settle(resolve, images)
    outcome = outcome._replace(idle=[name for name in outcome.idle if name not in leave_out])
    config, members = outcome.config, {title: list(group.model_fields) for title, group in GROUPS.items()}
    members = {"Training": members.pop("Training"), "Method": list(config.options)} | members
    wanted = {name for name in config.flat() if name not in leave_out and applies(name, config, images)}
    members = {title: [name for name in names if name in wanted] for title, names in members.items()}
    titles = [title for title in members if members[title] or title == "Method"]  # the open tab survives a new method
    for title, tab in zip(titles, st.tabs(titles), strict=True):
        if not (names := members[title]):
            tab.caption("This method has no settings of its own.")
        for start in range(0, len(names), COLUMNS):
            for name, column in zip(names[start : start + COLUMNS], tab.columns(COLUMNS), strict=False):
                with column, st.container(gap="xxsmall", key=f"field-{name}"):
                    _field(name, outcome, resolve)
    _summary(outcome, members)
    return None if outcome.faults else config


def _summary(outcome: Outcome, members: dict[str, list[str]]) -> None:
    """What the user has set, since most of it lies in tabs that are closed."""
    tabs = {name: title for title, names in members.items() for name in names}
    used = [name for name in address.of() if name in tabs and name not in outcome.faults]
    if not (filled := [*used, *outcome.faults, *outcome.idle]):
        st.caption("A faint value is the recipe's. Whatever you fill in stays when you change anything else.")
        return
    words = [f":red[Correct “{label(name)}” under {tabs.get(name, 'the settings')}.]" for name in outcome.faults]
    for opening, names in (("You have set", used), ("Kept, but of no use in this run", outcome.idle)):
        if names:
            words.append(literal(f"{opening}: {', '.join(f'{label(n)} {address.of()[n]}' for n in names)}."))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(" ".join(words), width="content")
        st.button(
            "Reset", type="tertiary", icon=":material/undo:", on_click=address.write, kwargs=dict.fromkeys(filled)
        )
