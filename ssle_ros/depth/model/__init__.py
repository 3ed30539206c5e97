"""The depth stage in torch. `stage` is the module that is exported."""
