"""Looking models up by name."""

import os
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from importlib import import_module

from fanfold.engine.errors import SettingsError
from fanfold.engine.slots import Slots
from fanfold.engine.threads import in_thread
from fanfold.models.errors import ModelError
from fanfold.models.pacing import Pacer
from fanfold.models.prices import Tariff, listed_tariff, priced
from fanfold.models.protocol import Model, OnText, Prompt, Reply
from fanfold.models.providers import ModelConfig, keep_keys, locate, split_name, variables

__all__ = ["ModelConfig", "Models"]


class Models:
    """Models by name. Event loops may share it, one after another or at once."""

    def __init__(self, configs: Mapping[str, ModelConfig] | None = None) -> None:
        self._configs = dict(configs or {})
        self._variables: dict[str, tuple[str, ...]] = {}
        self._models: dict[tuple[str | None, ...], _NamedModel] = {}

    def get(self, name: str | Model) -> Model:
        """Return the model, with no I/O. If it is set up wrongly, calling it fails for good."""
        if not isinstance(name, str):
            return name
        if name not in self._variables:
            self._variables[name] = variables(self._config(name))
        # A notebook that mends a key or an address gets a model that uses it.
        key = (name, *map(os.environ.get, self._variables[name]))
        if key not in self._models:
            self._models.setdefault(key, _NamedModel(name, self._config(name)))
        return self._models[key]

    def check(self, name: str | Model) -> None:
        """Raise `SettingsError` for an unknown provider, or a missing key or extra."""
        if isinstance(model := self.get(name), _NamedModel):
            model.check()

    def keep_keys(self) -> None:
        """Make the models' keys known as secrets, before something that may hold one is stored."""
        keep_keys(self._configs.values())

    async def aclose(self) -> None:
        """Close the running loop's connections. `asyncio.run` does so too, as it ends."""
        for model in list(self._models.values()):
            await model.aclose()

    def _config(self, name: str) -> ModelConfig:
        return self._configs.get(name) or ModelConfig(name)


class _NamedModel:
    """A model that loads its adapter at the first call."""

    def __init__(self, name: str, config: ModelConfig) -> None:
        self.name = name
        self.pacer = Pacer(config.requests_per_minute, config.tokens_per_minute)
        self._config = config
        full_name = "/".join(split_name(config.model)) if isinstance(config.model, str) else name
        self.served_by = None if full_name == name else full_name
        self._adapter = None if isinstance(config.model, str) else config.model
        self._tariff: Tariff | None = config.price
        self._loading = Slots(1)

    @property
    def tariff(self) -> Tariff | None:
        """Return the model's tariff. Raises `SettingsError` if the model is set up wrongly."""
        if self._tariff is None and isinstance(self._config.model, str):
            target = locate(self.name, self._config)
            self._tariff = listed_tariff(target.provider, target.model)
        return self._tariff

    def check(self) -> None:
        if self._adapter is None:
            locate(self.name, self._config)

    def prepare(self) -> Awaitable[Model] | None:
        """Return what has to be awaited before a call can start at once, if anything."""
        return None if self._adapter else self._load()

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Reply:
        reply = await (self._adapter or await self._load()).complete(prompt, on_text)
        return replace(reply, usage=priced(reply.usage, self._tariff)) if self._tariff else reply

    async def aclose(self) -> None:
        if self._adapter:
            await self._adapter.aclose()

    async def _load(self) -> Model:
        await self._loading.acquire()
        try:
            if self._adapter is None:
                # An SDK takes seconds to import, and the loop has other work meanwhile.
                self._adapter = await in_thread(self._build)
            return self._adapter
        except SettingsError as exc:
            raise ModelError(str(exc), code="settings", permanent=True) from exc
        finally:
            self._loading.release()

    def _build(self) -> Model:
        target, self._tariff = locate(self.name, self._config), self.tariff
        adapter: Model = import_module(f"fanfold.models.{target.wire}").Adapter(target)
        return adapter
