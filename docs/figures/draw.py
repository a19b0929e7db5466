"""Draw the manual's figures: python docs/figures/draw.py

The speed chart is drawn from speed.json, which `benchmarks/samplers.py --json` writes.
"""

import json
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy.spatial.distance import cdist

import downsift as ds
from downsift import plot
from downsift._drawing.style import COLORS, GRAY, use_style
from downsift.evaluation import study

FIGURE_DIRECTORY = Path(__file__).parent
BLUE, ORANGE, GREEN, PINK = COLORS[:4]


def make_two_classes(majority_count, minority_count, offset, seed):
    rng = np.random.default_rng(seed)
    X = np.vstack(
        [
            rng.normal(size=(majority_count, 2)) * 1.2,
            rng.normal(size=(minority_count, 2)) * 0.8 + offset,
        ]
    )
    return X, np.repeat([0, 1], [majority_count, minority_count])


def draw_points(axes, X, y, size=22):
    axes.scatter(*X[y == 0].T, s=size, color=BLUE, label="majority", linewidths=0, zorder=2)
    axes.scatter(
        *X[y == 1].T, s=size, color=ORANGE, marker="s", label="minority", linewidths=0, zorder=2
    )
    axes.set(xticks=[], yticks=[], aspect="equal")


def circle_points(axes, points, label, size=110, **scatter_options):
    axes.scatter(
        *points.T,
        s=size,
        facecolors="none",
        label=label,
        zorder=3,
        **{"edgecolors": "black"} | scatter_options,
    )


def add_legend(figure):
    entries = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=len(entries))
    return figure


def draw_near_miss():
    X, y = make_two_classes(30, 6, [0.9, 0.3], 7)
    distances, X_minority = cdist(X[y == 0], X[y == 1]), X[y == 1]
    figure, panels = plt.subplots(1, 3, figsize=(12, 4.8))
    titles = [
        "lowest mean distance to the\n3 nearest minority rows",
        "lowest mean distance to the\n3 farthest minority rows",
    ]
    titles.append("shortlist the 3 nearest of each\nminority row, and keep the farthest")
    for version, axes in enumerate(panels, 1):
        sampler = ds.NearMiss(version=version)
        sampler.fit_resample(X, y)
        kept = sampler.sample_indices_[y[sampler.sample_indices_] == 0]
        draw_points(axes, X, y)
        circle_points(axes, X[kept], "kept")
        axes.set_title(f"NearMiss-{version}: {titles[version - 1]}")
        if version == 3:
            shortlist_indices = np.argsort(distances, axis=0)[:3]
            for row, neighbor in zip(
                shortlist_indices.ravel(), np.tile(X_minority, (3, 1)), strict=True
            ):
                axes.plot(*np.array([X[row], neighbor]).T, color=GRAY, linewidth=0.7, zorder=1)
            axes.scatter(
                *X[np.unique(shortlist_indices)].T,
                s=230,
                color="#F0E442",
                linewidths=0,
                zorder=0,
                label="shortlist",
            )
            continue
        neighbor_indices = np.argsort(distances, axis=1)[
            :, slice(3) if version == 1 else slice(-3, None)
        ]
        scores = np.take_along_axis(distances, neighbor_indices, axis=1).mean(axis=1)
        for row, color, line_style in (
            (scores.argmin(), GREEN, "-"),
            (np.argsort(scores)[-5], PINK, "--"),
        ):
            for neighbor in X_minority[neighbor_indices[row]]:
                axes.plot(
                    *np.array([X[row], neighbor]).T,
                    line_style,
                    color=color,
                    linewidth=1.2,
                    zorder=1,
                )
            box = {"facecolor": "white", "edgecolor": color, "pad": 2}
            axes.annotate(
                f"mean {scores[row]:.2f}",
                X[row],
                (34, 22) if line_style == "-" else (-30, 28),
                textcoords="offset points",
                arrowprops={"arrowstyle": "-", "color": GRAY, "linestyle": ":"},
                bbox=box,
            )
    return add_legend(figure)


def draw_smote_tomek():
    X, y = make_two_classes(70, 12, [1.1, 0.5], 1)
    oversampled = ds.SMOTE(random_state=0).fit_resample(X, y)
    tomek = ds.TomekLinks(sampling_strategy="all")
    cleaned = tomek.fit_resample(*oversampled)
    stages = {"1. Original": (X, y), "2. After SMOTE": oversampled}
    stages |= {"3. Tomek links marked": oversampled, "4. Links removed": cleaned}
    figure, panels = plt.subplots(1, 4, figsize=(13, 3.9), sharex=True, sharey=True)
    for axes, (title, data) in zip(panels, stages.items(), strict=True):
        draw_points(axes, *data, size=14)
        axes.set_title(title)
    circle_points(panels[2], oversampled[0][tomek.links_].mean(axis=1), "link", linewidths=0.9)
    return add_legend(figure)


def draw_speed():
    cases = json.loads((FIGURE_DIRECTORY / "speed.json").read_text())
    methods, workloads = (
        list(dict.fromkeys(case[key] for case in cases)) for key in ("method", "workload")
    )
    figure, axes = plt.subplots(figsize=(8, 5.2))
    for workload, color, marker in zip(workloads, COLORS, "osD^v", strict=False):
        workload_cases = [case for case in cases if case["workload"] == workload]
        ratios = [case["peers"][0][0] / case["seconds"] for case in workload_cases]
        face_colors = ["none" if case["peers"][0][1] else color for case in workload_cases]
        axes.scatter(
            ratios,
            [case["method"] for case in workload_cases],
            marker=marker,
            edgecolors=color,
            facecolors=face_colors,
            label=workload,
        )
    axes.axvline(1, color=GRAY)
    axes.grid(color="#EEEEEE")
    axes.set(xscale="log", ylim=(len(methods) - 0.5, -0.5), axisbelow=True)
    axes.set_xlabel(
        "Times faster than imbalanced-learn (hollow: at least, as it was stopped at the cap)"
    )
    axes.xaxis.set_major_formatter("{x:,.0f}×")
    return add_legend(figure)


def draw_overview():
    samplers = {
        "EditedNearestNeighbours": ds.EditedNearestNeighbours(),
        "NearMiss(version=3)": ds.NearMiss(version=3),
    }
    return plot.grid(samplers, *make_two_classes(1200, 90, [2.2, 1.0], 0))


if __name__ == "__main__":
    figures = {
        "overview": draw_overview,
        "near-miss": draw_near_miss,
        "smote-tomek": draw_smote_tomek,
        "separation": study.plot_study,
        "speed": draw_speed,
    }
    for name, draw_figure in figures.items():
        with use_style():
            draw_figure().savefig(FIGURE_DIRECTORY / f"{name}.png", dpi=100)
