from tripchoice.choice.roles import RESIDUAL as RESIDUAL
from tripchoice.choice.roles import role_column as role_column
