"""Train at one time step, and score the 8-bit network at the others, with each part of the adaptation left out."""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import fedta
from fedta.model.roles import Role
from fedta.runs.model import Model, to_integer_network
from fedta.runs.model_file import load_model
from fedta.stages.load import open_data
from fedta.support.system import keep_freed_memory
from fedta_sim.score import score

CONFIG = Path(__file__).parent / "accuracy" / "small.toml"
RESOLUTIONS = (1, 2, 3, 4, 8)


def with_delays_in_steps(model: Model, dt_ns: int) -> Model:
    """Return the model with delays that last as many time steps at this one as they did in training."""
    delays = {name: model.parameters[name] * (dt_ns / model.dt_ns) for name in model.layout.named(Role.DELAY)}
    return replace(model, parameters=model.parameters | delays)


def main() -> None:
    """Train the runs that are missing, and print a table of all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="digits.npz")
    parser.add_argument("--trained", type=int, nargs="+", default=[4, 1], help="the resolution of all three clients")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/any-step"))
    options = parser.parse_args()
    keep_freed_memory()

    accuracy, files = defaultdict(list), []
    for trained, seed in product(options.trained, range(options.seeds)):
        settings = {"data.path": str(options.data), "federation.resolutions": [trained] * 3, "seed": seed}
        run, unadapted_run = (
            fedta.run(
                CONFIG, options.out / f"r{trained}-{seed}{name}", settings=settings | more, resume=True, export=False
            )
            for name, more in (("", {}), ("-none", {"federation.adaptation": "none"}))
        )
        model, unadapted = (load_model(each.path / "model.safetensors").model for each in (run, unadapted_run))
        test = open_data(model.config).split("test")
        for resolution in RESOLUTIONS:
            dt_ns = model.config.step_ns(resolution)
            in_steps = with_delays_in_steps(unadapted, dt_ns)
            for name, variant in (("adapted", model), ("not adapted", unadapted), ("delays in steps too", in_steps)):
                predictions = score(to_integer_network(variant, dt_ns), test.frames(dt_ns)).predictions
                accuracy[trained, name, resolution].append(100 * np.mean(predictions == test.labels))
            if not (run.path / "export" / f"r{resolution}.net").is_file():
                run.export(resolution)
        files += run.results["resolutions"] + run.results["other_resolutions"]

    print(f"| Trained at | Export | {' | '.join(f'r = {r}' for r in RESOLUTIONS)} |")
    for trained, name in dict.fromkeys(key[:2] for key in accuracy):
        scores = (accuracy[trained, name, resolution] for resolution in RESOLUTIONS)
        print(
            f"| r = {trained} | {name} | {' | '.join(f'{np.mean(s):.1f} ± {np.std(s, ddof=1):.1f}' for s in scores)} |"
        )
    print(
        f"Of {len(files)} adapted files, {sum(file['fit']['fits'] for file in files)} fit the chip,",
        f"{sum(bool(file['lava']) and not file['lava']['mismatches'] for file in files)} match Lava, and",
        f"{sum(file['accuracy']['back_to_back'] == file['accuracy']['quantized'] for file in files)} score the same",
        "back to back.",
    )


if __name__ == "__main__":
    main()
