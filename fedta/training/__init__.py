"""Training one network on one shard: the step, the optimiser and CUDA graphs."""
