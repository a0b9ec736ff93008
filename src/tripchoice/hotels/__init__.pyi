from .destinations import read_destinations as read_destinations
from .events import Events as Events
from .files import read_events as read_events
from .models.base import HotelModel as HotelModel
from .models.base import make_hotel_model as make_hotel_model
from .scoring import evaluate as evaluate
from .settings import SimulatorSettings as SimulatorSettings
from .simulator import simulate_events as simulate_events
