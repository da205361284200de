"""Known agents, a module for each row of `api.presets.PRESETS`, and `prepare`, which resolves a spec."""
