"""Load the tokenizer that the user named, from a path or from the Hugging Face hub."""

from pathlib import Path

from thinkwire.config.settings import Settings
from thinkwire.core.errors import ConfigError
from thinkwire.reasoning.count.vocabulary import Vocabulary


def load_vocabularies(settings: Settings) -> dict[str, Vocabulary]:
    names = {one.tokenizer for one in settings.all_model_options()}
    return {name: load_vocabulary(name) for name in names if name}


def load_vocabulary(repo_or_path: str) -> Vocabulary:
    # Imported here: most gateways name no tokenizer, and these cost time and memory.
    from tokenizers import Tokenizer

    path = Path(repo_or_path).expanduser()
    try:
        if path.is_dir():
            path /= "tokenizer.json"
        elif not path.exists():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(repo_or_path, "tokenizer.json"))
        return Vocabulary(Tokenizer.from_file(str(path)))
    except Exception as error:  # tokenizers raises plain Exception
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise ConfigError(
            f"Cannot load the tokenizer {repo_or_path!r}: {cause} "
            "Give a hub repository, a tokenizer.json, or a folder that has one."
        ) from error
