"""push and app"""

from collections.abc import Sequence
from pathlib import Path

from ..apps.demo import serve, write_space
from ..console import say
from ..errors import SpectroError
from ..hub.push import push_model
from ..options import DeviceOptions
from .parsing import Parser
from .prediction import model_parser


def push(argv: Sequence[str]) -> None:
    parser = Parser("push", "FOLDER REPO_ID")
    parser.add_argument("folder", help="A trained model's folder.")
    parser.add_argument("repo_id", help="Where it goes, such as you/my-model.")
    parser.add_argument("--public", dest="private", action="store_false", help="Make a new repo public.")
    parser.add_argument(
        "--widget_audio", nargs="+", action="extend", default=[], help="Clips to publish as the card's examples."
    )
    parser.add_argument("--revision", help="The branch to commit to.")
    print(push_model(**parser.parse(argv)))


def app(argv: Sequence[str]) -> None:
    parser = model_parser("app", "MODEL")
    parser.add_argument("--host", default="127.0.0.1", help="Address to listen on; by default this machine only.")
    parser.add_argument("--port", type=int, help="Port to listen on; by default the first free one from 7860.")
    parser.add_argument("--space", type=Path, help="Write the app to this folder as a Space, and do not serve it.")
    parser.add_options(DeviceOptions)
    flags = parser.parse(argv)
    if (space := flags.pop("space")) is None:
        serve(**flags)
        return
    if "device" in flags:
        raise SpectroError("A Space picks its own device. Leave out --device.")
    write_space(flags["model"], space)
    say(f"To publish it: hf upload you/my-space {space} . --repo-type space --private")
