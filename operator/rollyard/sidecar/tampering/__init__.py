"""Controls that must fail, for a pass that the agent could have forged.

A control that passes is never enough, since the tests may not depend on what was replaced. Each verdict also
needs a witness: something seen during the control that no honest solution brings about.
"""
