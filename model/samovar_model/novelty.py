"""How unlike every class a query is."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from samovar_model.heads.base import Floats


class Novelty(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: float = -12.0
    offset: float = 4.0

    def __call__(self, similarity: Floats) -> Floats:
        return 1 / (1 + np.exp(-self.slope * similarity.max(1) - self.offset))
