"""The pointer network of Mottini and Acuna-Agost (2017)."""

from typing import TYPE_CHECKING

from tripchoice.models.catalogue import register
from tripchoice.models.networks.network import Network, NetworkSettings

if TYPE_CHECKING:
    from tripchoice.models.networks.batches import Scorer


@register("pointer")
class PointerNetwork(Network):
    """An LSTM reads the offers, cheapest first, into states e_1 ... e_J, and a decoder points at one of them.

    P(k) = softmax(u)_k, with u_k = d' W1 e_k and d = tanh(W2 e_J).
    """

    def _build(self, settings: NetworkSettings) -> "Scorer":
        from tripchoice.models.networks.pointer import Pointer

        return Pointer(self._encoder, settings.width, settings.dropout or 0)
