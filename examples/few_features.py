"""Which few of 5,000 features matter, given only 150 rows?"""

import matplotlib.pyplot as plt
import numpy as np

import fastreg as fr
from fastreg import plot

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 5000))
true = [7, 300, 1234, 2500, 4999]
y = X[:, true] @ [3, -2.5, 2, -1.5, 1] + rng.normal(size=150)

print(f"The true features are {true}.")
for rule in ("min", "1se"):
    model = fr.LassoCV(cv=10, rule=rule, eps=0.01, standardize=True).fit(X, y)
    largest = sorted(np.argsort(-np.abs(model.coef_))[:5].tolist())
    print(f"rule={rule!r} keeps {np.count_nonzero(model.coef_)}; the five largest are {largest}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.cv(model, ax=left)
plot.path(model, labels=5, ax=right)
plt.show()
