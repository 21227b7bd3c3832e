import numpy as np

import fedta

rng = np.random.default_rng(0)
y = rng.choice(["walk", "run"], 300)
phase = np.arange(50) * np.where(y == "run", 0.5, 0.2)[:, None] + rng.uniform(0, 7, (300, 1))
X = np.stack([np.sin(phase), np.cos(phase)], axis=2) + rng.normal(0, 0.3, (300, 50, 2))  # [sample, time, channel]
clf = fedta.SpikingClassifier(rate_hz=50, dt="20ms", hidden=[64, 64], resolutions=[1, 2], rounds=5)
clf.fit(X[:240], y[:240], clients=np.arange(240) % 4)  # federated over four clients
print(clf.score(X[240:], y[240:]), clf.export("watch.net", resolution=2))  # scored with the chip's integers
