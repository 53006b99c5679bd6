"""Plot the prior's variance over training, from runs' TensorBoard curves.

python benchmarks/prior_variance.py FIGURE.png "ELBO=runs/samovar" "Monte Carlo=runs/versa"
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PANELS = {
    "train/prior_variance_median": "Median weight",
    "train/prior_variance": "Mean",
    "train/prior_variance_max": "Largest",
}


def main(out: str, *runs: str) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for label, _, run in (argument.partition("=") for argument in runs):
        curves = EventAccumulator(str(Path(run, "tensorboard")), {"scalars": 0}).Reload()
        for panel, (tag, title) in zip(panels, PANELS.items(), strict=True):
            events = curves.Scalars(tag)
            panel.plot([e.step for e in events], [e.value for e in events], label=label)
            panel.set(title=title, xlabel="Step", yscale="log")
            print(f"{label}, {tag} at step {events[-1].step}: {events[-1].value:.3g}")
    panels[0].set_ylabel("The prior's variance")
    panels[0].legend(frameon=False)
    figure.savefig(out, dpi=130)


if __name__ == "__main__":
    main(*sys.argv[1:])
