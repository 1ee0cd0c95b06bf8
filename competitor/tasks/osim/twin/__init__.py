"""The twin: OpenSim's equations for the competitions' models, in a compiled integrator of our own.

.osim file -> survey (needs OpenSim) -> blueprint, cached -> native tables -> simulation
"""
