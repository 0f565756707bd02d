"""Controllers as users give them: formulas, rules, short forms and networks."""
