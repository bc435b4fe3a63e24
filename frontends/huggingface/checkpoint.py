"""A language model's repository: its network, and what generating text needs beside that."""

from contextlib import suppress
from functools import cached_property

from ...errors import InputError
from ..json_file import read_json
from .config import CONFIG_FILE
from .families import Families, read_decoder
from .generation_config import GENERATION_CONFIG_FILE, GenerationConfig
from .repository import Folder, Repository
from .settings import Settings
from .text import TEXT_FILES, Tokenizer
from .tokenizer_config import TOKENIZER_FILE
from .weights import Weights


class Checkpoint:
    """Only config.json is read, or downloaded, until something needs more."""

    def __init__(self, repository: Repository, families: Families = ()):
        self.repository = repository
        config_path = repository.file(CONFIG_FILE)
        self.folder = config_path.parent.absolute()
        self.decoder = read_decoder(config_path, families)
        self.module = self.decoder.build()
        self.weights = Weights(repository, self.decoder)
        if isinstance(repository, Folder):
            self._look_at_each_file()

    def _look_at_each_file(self) -> None:
        """The folder then refuses a file that changes between now and its use.

        A file that is damaged is reported when it is needed, since timing needs none of them.
        """
        names = [GENERATION_CONFIG_FILE, *TEXT_FILES]
        with suppress(InputError):
            names += self.weights.files()[0]
        for name in names:
            with suppress(InputError):
                self.repository.optional_file(name)

    @property
    def has_weights(self) -> bool:
        return self.repository.optional_file(*self.weights.first_files) is not None

    @cached_property
    def has_tokenizer(self) -> bool:
        return self.repository.optional_file(TOKENIZER_FILE) is not None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.repository, self.decoder.settings)

    @cached_property
    def generation_config(self) -> GenerationConfig:
        """As in transformers, config.json counts only if there is no generation_config.json."""
        path = self.repository.optional_file(GENERATION_CONFIG_FILE)
        settings = self.decoder.settings if path is None else Settings(path, read_json(path))
        return GenerationConfig(settings, self.decoder.vocabulary)
