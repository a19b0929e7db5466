"""The job of `downsift study`."""

from pathlib import Path

from downsift._io.atomic import AtomicOutputs
from downsift._jobs.figures import check_figure_path, save_figure
from downsift.evaluation.study import Study, plot_study


def run_study(n_seeds: int, plot: Path | None, force: bool) -> Study:
    check_figure_path(plot)
    with AtomicOutputs(None, [plot], force) as outputs:
        study = Study(n_seeds)
        if plot:
            save_figure(plot_study(), plot, outputs)
    return study
