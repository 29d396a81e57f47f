"""Training time and memory of the cell model beside the paper's, each from an empty cache.

python benchmarks/training.py MANIFEST [--hold-out STUDY]... [--head cells] [--head mlp]
"""

import tempfile
from pathlib import Path

import typer
from commands import timed

from napari_slide2pixel.models.sources import read_card


def main(manifest: Path, hold_out: list[str] = [], head: list[str] = ["cells", "mlp"]) -> None:  # noqa: B006
    held = [part for study in hold_out for part in ("--hold-out", study)]
    for name in head:
        with tempfile.TemporaryDirectory() as folder:
            out, cache = Path(folder, "model"), Path(folder, "cache")
            seconds, peak = timed(
                "train", manifest, "-o", out, "--head", name, *held, "--cache", cache
            )
            auc = read_card(out).lesions[0].performance.auc
            print(f"{name}: {seconds:.0f} s, {peak} MB, cross-validated AUC {auc:.2f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
