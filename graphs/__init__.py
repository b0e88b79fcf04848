"""The wiring of the LangGraph state machines, each for one pair, target or trial."""
