from .appraisal import true_class_shares as true_class_shares
from .logs import simulate_logs as simulate_logs
from .sessions import simulate_sessions as simulate_sessions
from .settings import SimulatorSettings as SimulatorSettings
from .truth import carrier_appeal as carrier_appeal
from .truth import true_probabilities as true_probabilities
from .truth import true_tastes as true_tastes
from .truth import true_utilities as true_utilities
