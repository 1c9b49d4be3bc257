"""Which genes set the yield of riboflavin? DSM's 71 samples (Bühlmann, Kalisch and Meier)."""

from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

import fastreg as fr

data = np.load(Path(__file__).resolve().parents[2] / "shared" / "data" / "riboflavin.npz")
genes = np.sort(np.argsort(-data["X"].var(axis=0))[:1000])  # those that vary most; y has no say
X, y = data["X"][:, genes], data["y"]

groups = fcluster(linkage(X.T, "complete", metric="correlation"), 200, "maxclust")
penalty = fr.penalties.GroupL1(groups)
grouped = fr.RegressorCV(penalty=penalty, alphas=30, eps=0.03, rule="1se", standardize=True)
kept = grouped.fit(X, y).coef_ != 0
print(f"The group lasso keeps {len(set(groups[kept]))} clusters, of {kept.sum()} genes in all.")

stable = fr.stability(X, y, n_selected=12, standardize=True)
print("Stable, with at most one false gene expected:", genes[stable.selected(max_false=1)])

lasso = fr.LassoCV(standardize=True).fit(X, y)
table = lasso.summary(X, y, cov="debiased", names=[f"gene {j}" for j in genes]).to_frame()
table = table.drop("intercept").assign(frequency=stable.frequencies)
print(table.nlargest(5, "frequency").round(3))
