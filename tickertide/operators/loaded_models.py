"""The models that the engine's two stages run, loaded from one folder."""

from dataclasses import dataclass

from tickertide.models.folder import ModelFolder
from tickertide.models.opinions import Grouper
from tickertide.models.slot.embedder import Embedder
from tickertide.models.slot.predictor import Predictor
from tickertide.operators.annotate.tagging import Tagging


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
        tagging, grouper = Tagging(folder, device), Grouper(folder.part("opinions"))
        return cls(folder.id, device, tagging, grouper, Embedder(slot, device), Predictor.load(slot, device))
