class Loihi2HWProfiler:
    """Makes up a joule and a second for each step."""

    def __init__(self, run_config):
        pass

    def execution_time_probe(self, num_steps):
        self.execution_time = [1.0] * num_steps

    def energy_probe(self, num_steps):
        self.energy = float(num_steps)
