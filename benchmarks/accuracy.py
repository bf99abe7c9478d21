"""Cross-validation on each dataset's official folds. Run again after a kill, it carries on where it was."""

import argparse
from pathlib import Path
from statistics import mean

from spectro_hf.files import read_json

from .common import DATA, run_command

# Each dataset's flags, and the folds that hold clips on which `benchmarks.settings` scores settings.
DATASETS = {
    "esc10": (("--dataset", DATA / "esc10.csv"), {"4"}),
    "esc50": (("--dataset", DATA / "esc50"), {"4"}),
    "city": (("--dataset", DATA / "urbansound8k"), {"1"}),
    "digits": (("--dataset", DATA / "fsdd", "--fold_column", "speaker"), {"jackson", "theo"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--recipe", default="best")
    parser.add_argument("--output_dir", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    for name in flags.datasets:
        source, used_for_settings = DATASETS[name]
        folder = flags.output_dir / f"cv-{name}-{flags.recipe}"
        whole = run_command("cv", *source, "--recipe", flags.recipe, "--output_dir", folder)
        folds = {row["fold"]: row for row in read_json(folder / "metrics.json")["folds"]}
        unseen = mean(row["accuracy"] for fold, row in folds.items() if fold not in used_for_settings)
        accuracy = mean(row["accuracy"] for row in folds.values())
        print(f"{name}, {flags.recipe}: {accuracy:.2%}; {unseen:.2%} on the folds that scored no setting")
        print(f"  {whole:.0f} s in all;", ", ".join(f"{fold}: {row['accuracy']:.2%}" for fold, row in folds.items()))


if __name__ == "__main__":
    main()
