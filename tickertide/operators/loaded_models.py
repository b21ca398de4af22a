"""The models that the engine's two stages run, loaded from one folder."""

from dataclasses import dataclass

from tickertide.models.embedder import Embedder
from tickertide.models.folder import ModelFolder
from tickertide.models.groups import Grouper
from tickertide.models.predictor import Predictor
from tickertide.operators.tagging import Tagging


@dataclass(frozen=True)
class Models:
    id: str
    device: str
    tagging: Tagging
    grouper: Grouper
    embedder: Embedder
    predictor: Predictor

    @classmethod
    def load(cls, folder: ModelFolder, device: str) -> "Models":
        slot = folder.part("slot")
        return cls.with_slot(folder, device, Embedder(slot, device), Predictor.load(slot, device))

    @classmethod
    def with_slot(
        cls, folder: ModelFolder, device: str, embedder: Embedder, predictor: Predictor
    ) -> "Models":
        return cls(
            folder.id, device, Tagging(folder, device), Grouper(folder.part("opinions")), embedder, predictor
        )
