"""What the simulated travellers want. docs/simulator.md gives the utility that these numbers weigh."""

from dataclasses import dataclass

Peak = tuple[float, float, float]  # hour of the day, width in hours, height


@dataclass(frozen=True)
class Tastes:
    """Utility per unit of each attribute, for one class of travellers."""

    euro: float = 0
    log_price: float = 0
    premium: float = 0
    """Reluctance to pay more than the cheapest offer: tanh((price / cheapest - 1) / 0.15)."""
    hour: float = 0
    log_duration: float = 0
    connection: float = 0
    avoidable_connection: float = 0
    """For any connection, when the set has an offer with none."""
    extra_airline: float = 0
    carrier: float = 0
    """Multiplies the carrier's appeal."""
    low_cost: float = 0
    home_carrier: float = 0
    cheapest_of_carrier: float = 0
    crowding: float = 0
    """Per log of the number of offers with the same carrier and departure: near-duplicates share their custom."""
    log_stay: float = 0
    departure: tuple[Peak, ...] = ()
    arrival: tuple[Peak, ...] = ()
    return_departure: tuple[Peak, ...] = ()
    market_spread: float = 0
    """How much tastes for price and time (in logs) and the liked hours (in units of 4 hours) vary by market."""


TASTES = {
    "realistic": {
        "business": Tastes(
            log_price=-1.3, premium=-0.1, hour=-0.06, log_duration=-4.5, connection=-0.6, avoidable_connection=-0.6,
            extra_airline=-0.5, carrier=1.5, low_cost=-1.0, home_carrier=0.5, cheapest_of_carrier=0.2, crowding=-0.4,
            departure=((7.5, 1.8, 2.1), (17.5, 1.8, 0.8)), arrival=((2, 2.5, -1.0),),
            return_departure=((18, 2.5, 1.9),), market_spread=0.15,
        ),
        "leisure": Tastes(
            euro=-0.003, log_price=-7.0, premium=-0.6, hour=-0.05, log_duration=-0.9, connection=-0.2,
            avoidable_connection=-0.2, extra_airline=-0.3, carrier=0.8, low_cost=0.1, home_carrier=0.2,
            cheapest_of_carrier=0.5, crowding=-0.4, log_stay=1.0, departure=((12, 2.5, 0.9), (6, 1.5, -0.9)),
            arrival=((2, 2.5, -0.9),), return_departure=((13, 3, 0.7), (6, 1.5, -0.7)), market_spread=0.15,
        ),
    },
    "two_classes": {
        "business": Tastes(euro=-0.006, hour=-0.45, connection=-0.9, carrier=1.3),
        "leisure": Tastes(euro=-0.025, hour=-0.2, connection=-0.4, carrier=0.7),
    },
    "logit": {"everyone": Tastes(euro=-0.015, hour=-0.3, connection=-0.6, carrier=1.0)},
}  # fmt: skip

DEMAND_SHOCK = 0.5  # utility of one standard deviation of the appeal that the logs do not show
