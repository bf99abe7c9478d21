"""Choosing the command, and turning failures into one message."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from .. import __version__
from ..errors import SpectroError

# A command's module is imported only when it runs, so that --help needs no torch.
COMMANDS = {
    "inspect": ("data", "Show what is understood of a dataset"),
    "train": ("training", "Train a model, and write it with its metrics, report and card"),
    "cv": ("training", "Cross-validate over every fold"),
    "compare": ("training", "Run several models on the same splits"),
    "evaluate": ("evaluation", "Score a trained model on a dataset"),
    "predict": ("prediction", "Classify audio files"),
    "detect": ("detection", "Find timed events in long recordings"),
    "listen": ("detection", "Recognise live sound from a microphone or standard input"),
    "soundscape": ("evaluation", "Measure detection on held-out clips planted in a background"),
    "embed": ("prediction", "Store a vector for each clip, or find clips like one"),
    "explain": ("pictures", "Draw which times and frequencies drove a class"),
    "plot": ("pictures", "Draw a clip's waveform, spectrogram and chromagram, or what a model sees"),
    "export": ("prediction", "Export to ONNX, optionally in int8"),
    "push": ("sharing", "Upload a trained model to the Hub"),
    "app": ("sharing", "Try a model in the browser, or write it out as a Space"),
}
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|File too large|file write failed|unexpected pos")


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command. Exits with 2 on bad input, and with 1 if some files or the system failed."""
    listed = "\n".join(f"  {name:12}{description}" for name, (_, description) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="spectro-hf",
        usage="spectro-hf COMMAND [flags]",
        description=f"Sound classification with Hugging Face.\n\ncommands:\n{listed}",
        epilog="`spectro-hf COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    argv = list(sys.argv[1:] if argv is None else argv)
    command = parser.parse_args(argv[:1] or ["--help"]).command
    # Idle OpenMP threads spin for milliseconds by default, which slows training tenfold once other work takes a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    module = COMMANDS[command][0]
    with one_line_errors(resumable=module == "training"):
        getattr(import_module(f".{module}", __package__), command)(argv[1:])


@contextmanager
def one_line_errors(*, resumable: bool = True) -> Iterator[None]:
    """Exit with a message, not a traceback, on whatever the user can fix."""
    try:
        yield
    except KeyboardInterrupt:
        if resumable:
            print("\nInterrupted. Run the same command to carry on.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        _exit_on_known(error)
        raise


def _exit_on_known(error: Exception) -> None:
    # torch, safetensors and Arrow each wrap a failed write in an error of their own.
    if _DISK_FULL.search(f"{error} {error.__cause__} {error.__context__}"):
        message = (
            f"The disk is full ({str(error).splitlines()[0]}). Earlier checkpoints are whole. Free some space where "
            "--output_dir and the cache lie, then run the same command to carry on."
        )
    elif isinstance(error, SpectroError | OSError):
        message = str(error)
    else:
        return
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2 if isinstance(error, ValueError) and not isinstance(error, OSError) else 1)
