"""Pictures of logs and answers, as Plotly figures."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from cautio.interface.text import shown, spelt

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_BLUE, _PALE_BLUE = "#0b5cad", "rgba(11, 92, 173, 0.2)"
_MOST_PANELS, _MOST_SEQUENCES = 8, 20


def _panels(titles: Sequence[str], across: str) -> "Figure":
    """Plotly takes a second to import, and reads tags in any text."""
    from plotly.subplots import make_subplots

    count = max(min(len(titles), _MOST_PANELS), 1)
    figure = make_subplots(count, shared_xaxes=True)
    for row, title in enumerate(titles[:count], 1):
        figure.update_yaxes(title=escape(title), row=row)
    figure.update_xaxes(title=across, row=count)
    return figure.update_layout(template="simple_white", height=200 + 160 * count, showlegend=False)


def _hover(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Plotly would round a bound to the nearest digit."""
    return {"hovertext": [f"{name}: {shown(name, v)}" for name, v in fields], "hoverinfo": "text"}


def tube(boxes: Sequence[Mapping[str, Any]], names: Sequence[str]) -> "Figure":
    figure = _panels(names, "Step")
    for i in range(min(len(names), _MOST_PANELS)):
        for side, fill in (("low", None), ("high", "tonexty")):
            edge = [box[side][i] for box in boxes]
            style = {"fill": fill, "fillcolor": _PALE_BLUE, "line_color": _BLUE}
            hover = _hover((side, value) for value in edge)
            figure.add_scatter(y=edge, name=side, row=i + 1, col=1, **style, **hover)
    return figure.update_xaxes(dtick=max(len(boxes) // 10, 1))


def intervals(sequences: Sequence[Mapping[str, Any]]) -> "Figure":
    figure, first = _panels([""], "Return"), sequences[:_MOST_SEQUENCES]
    for i, entry in enumerate(first):
        ends = {side: entry[side] for side in ("lower_bound", "upper_bound") if side in entry}
        hover = _hover(ends.items())
        figure.add_scatter(x=[*ends.values()], y=[i] * len(ends), line_color=_BLUE, **hover)
    labels = [escape(spelt(entry["actions"])) for entry in first]
    figure.update_yaxes(tickvals=[*range(len(first))], ticktext=labels, autorange="reversed")
    return figure.update_layout(height=200 + 30 * len(first))


def lines(points: Sequence[Mapping[str, Any]], across: str, fields: Sequence[str]) -> "Figure":
    figure = _panels(["Return"], across.capitalize())
    for field in fields:
        places, values = ([point.get(name) for point in points] for name in (across, field))
        hover = _hover((field, value) for value in values)
        figure.add_scatter(x=places, y=values, name=field.replace("_", " "), **hover)
    return figure.update_layout(showlegend=True)


def states(rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> "Figure":
    figure = _panels(names, "Row")
    for i in range(min(len(names), _MOST_PANELS)):
        places, values = [row["row"] for row in rows], [row["state"][i] for row in rows]
        marker = {"size": 3, "color": _BLUE}
        figure.add_scatter(x=places, y=values, mode="markers", marker=marker, row=i + 1, col=1)
    return figure
