"""Uploading a checkpoint: a fixed list of files, as one commit."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..api import public
from ..console import say
from ..errors import SpectroError, join_names
from ..reports.card import CARD_FILES, with_model_id
from .checkpoint import MODEL_FILES
from .published import published_files
from .widget import add_widget_to_saved, check_widget_audio

_ADVICE = {
    401: "The Hub refused the token. Run `hf auth login`, or set HF_TOKEN.",
    403: "The token may not write there. Use one with write access to that account or organisation.",
    429: "The Hub is limiting requests. Wait a few minutes.",
}


@public
def push_model(
    folder: str | os.PathLike,
    repo_id: str,
    *,
    private: bool = True,
    widget_audio: Sequence[str | os.PathLike] = (),
    token: str | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload a trained model as one commit.

    Args:
        folder: What `train` wrote.
        repo_id: Where it goes, such as "you/my-model".
        private: For a new repo. An existing one keeps its own visibility.
        widget_audio: Clips to publish as the card's examples.
        token: A Hub token with write access; by default the saved one.
        revision: The branch to commit to.
        commit_message: By default "Upload model".

    Returns:
        The repo's address.

    Example:
        >>> push_model("out", "you/my-model")
    """
    folder = Path(folder)
    needed = ("config.json", "model.safetensors", "preprocessor_config.json", "README.md")
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise SpectroError(f"{folder} is not a trained model: it has no {join_names(missing)}.")
    _check_name_and_token(repo_id, token)
    if widget_audio:
        check_widget_audio(widget_audio)
        add_widget_to_saved(folder, widget_audio)
    files = {name: folder / name for name in (*MODEL_FILES, *CARD_FILES) if (folder / name).is_file()}
    published = published_files(folder, repo_id.rpartition("/")[2])
    api = HfApi(token=token)
    try:
        repo = api.create_repo(repo_id, private=private, exist_ok=True)
        if revision:
            api.create_branch(repo.repo_id, branch=revision, exist_ok=True)
        card = with_model_id(published["README.md"].decode(), repo.repo_id)  # Only now is the owner known.
        contents = files | published | {"README.md": card.encode()}
        additions = [CommitOperationAdd(name, content) for name, content in contents.items()]  # type: ignore[arg-type]
        api.create_commit(repo.repo_id, additions, commit_message=commit_message or "Upload model", revision=revision)
    except Exception as error:  # The client's errors and its HTTP library's share no base class.
        flags = ["--public"] * (not private) + ["--revision", revision or ""] * bool(revision)
        retry = shlex.join(["spectro-hf", "push", str(folder), repo_id, *flags])
        raise SpectroError(f"The upload failed. {_explain(error)}\nThe model is whole. To retry: {retry}") from error
    return str(repo)


def check_can_push(repo_id: str, token: str | None) -> None:
    """Find a bad name or token before training. A Hub that is only busy or down does not stop the run."""
    _check_name_and_token(repo_id, token)
    try:
        account = HfApi(token=token).whoami()
    except Exception as error:
        if _status(error) in (401, 403):
            raise SpectroError(f"--push_to_hub: {_explain(error)}") from error
        say(f"Could not check the Hub token; the upload will be tried after training. {_explain(error)}")
        return
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise SpectroError("--push_to_hub: the token can only read. Use one with write access.")
    owners = [account["name"], *(organisation["name"] for organisation in account.get("orgs", []))]
    if "/" in repo_id and repo_id.partition("/")[0].lower() not in map(str.lower, owners):
        raise SpectroError(f"--hub_model_id {repo_id}: the token can write only under {join_names(owners)}.")


def _check_name_and_token(repo_id: str, token: str | None) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise SpectroError(
            f"'{repo_id}' is not a Hub repo name. Give one such as you/my-model (--hub_model_id when training)."
        ) from error
    if not (token or get_token()):
        raise SpectroError("Pushing needs a Hub token. Run `hf auth login`, or set HF_TOKEN.")


def _status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    return error.response.status_code if isinstance(error, HfHubHTTPError) else _status(error.__cause__)


def _explain(error: Exception) -> str:
    status = _status(error)
    if status in _ADVICE:
        return f"{_ADVICE[status]} (HTTP {status})"
    if status and status >= 500:
        return f"The Hub has a fault of its own. Try again later. (HTTP {status})"
    return " ".join(str(error).split())
