from ...passes.graph.ub_budget import UbBudget as UbBudget
