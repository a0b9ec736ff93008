from tripchoice.choice.schema import NUMERIC_ROLES as NUMERIC_ROLES
from tripchoice.choice.sets import Layout as Layout
