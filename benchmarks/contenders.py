"""Who races on each workload, and the process in which a peer runs."""

import os
import select
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

HERE = Path(__file__).parent


class Unavailable(Exception):
    """The peer is not installed, fails, or takes too long."""


@dataclass(frozen=True)
class Peer:
    label: str
    function: str
    package: str
    settings: tuple = (0,)
    """Tolerances from loose to tight: the first that is accurate enough is timed."""
    order: str = "F"
    in_r: bool = False
    same_objective: bool = True
    script: str = "peers.py"

    def command(self, job, folder):
        arguments = [self.function, self.package, job, str(folder)]
        if self.in_r:
            if not shutil.which("Rscript"):
                raise Unavailable("R is not installed")
            return ["Rscript", str((HERE / self.script).with_suffix(".R")), *arguments]
        python = os.environ.get(f"{self.package.upper()}_PYTHON")
        return [python or sys.executable, str(HERE / self.script), *arguments, self.order]


def powers(loosest, tightest):
    return tuple(10.0**-k for k in range(loosest, tightest + 1))


EXACT = Peer("scikit-learn", "scikit_learn", "scikit-learn")
SKLEARN = replace(EXACT, settings=powers(2, 10))
INTELEX = Peer("scikit-learn-intelex", "intelex", "scikit-learn-intelex", order="C")
CELER = Peer("celer", "celer", "celer", powers(2, 10))
ADELIE = Peer("adelie", "adelie", "adelie", powers(6, 16))
GLMNET = Peer("glmnet", "glmnet", "glmnet", powers(6, 16), in_r=True)
RLM = Peer("R rlm", "rlm", "MASS", powers(2, 8), in_r=True)
STATSMODELS = Peer("statsmodels", "statsmodels", "statsmodels", powers(2, 8))
FN, PFN, PFNB = (
    Peer(f"quantreg {name}", name, "quantreg", powers(1, 8), in_r=True)
    for name in ("fn", "pfn", "pfnb")
)
CONQUER = Peer("conquer", "conquer", "conquer", powers(3, 4), in_r=True, same_objective=False)
# It finds its scale in another way, so its optimum differs; it runs at its default tolerance.
JOINT_HUBER = replace(EXACT, settings=(1e-5,), same_objective=False)
SFN = replace(FN, label="quantreg sfn", function="sfn")
FEREG = Peer("fereg", "fereg", "fereg", script="table_peers.py")
PYFIXEST = Peer("pyfixest", "pyfixest", "pyfixest", powers(3, 8), script="table_peers.py")
LASSO = [ADELIE, GLMNET, CELER, SKLEARN]

# The likeliest winner comes first, so that the others can be stopped early.
RACES = {
    "ols-tall": ("ols", [EXACT, INTELEX]),
    "ols-square": ("ols", [EXACT, INTELEX]),
    "ols-tiny": ("ols", [EXACT]),
    "ridge-loo": ("ridge-loo", [
        replace(EXACT, label="scikit-learn svd", settings=("svd",)),
        replace(EXACT, settings=("auto",)),
    ]),
    "ridge-loo-wide": ("ridge-loo", [replace(EXACT, settings=("auto",))]),
    "ridge-kfold": ("ridge-kfold", [replace(EXACT, order="C")]),
    "lasso-fit-tall": ("lasso", LASSO),
    "lasso-fit-wide": ("lasso", LASSO),
    "lasso-path-tall": ("lasso-path", [SKLEARN, ADELIE, GLMNET]),
    "lasso-path-wide": ("lasso-path", LASSO),
    "lasso-path-sparse": ("lasso-path", LASSO),
    "lasso-cv-tall": ("lasso-cv", [SKLEARN]),
    "lasso-cv-wide": ("lasso-cv", [ADELIE, GLMNET, SKLEARN]),
    "huber": ("huber", [RLM, JOINT_HUBER]),
    "huber-diamonds": ("huber", [RLM, STATSMODELS, JOINT_HUBER]),
    "l1-tall": ("quantiles", [CONQUER, PFN, EXACT]),
    "l1-square": ("quantiles", [FN, EXACT]),
    "l1-diamonds": ("quantiles", [PFN, FN, STATSMODELS, EXACT]),
    "quantiles-19": ("quantiles", [PFNB, EXACT]),
    "epsilon": ("epsilon", [
        Peer("ReHLine", "rehline", "rehline", powers(0, 6), order="C"),
        replace(SKLEARN, settings=powers(0, 6), order="C"),
    ]),
    "minimax": ("minimax", [Peer("HiGHS", "highs", "scipy", ("highs",))]),
    "ols-summary": ("hc3", [replace(STATSMODELS, settings=("pinv",))]),
    "bayes": ("bayes", [EXACT]),
    "text-ridge-cv": ("ridge-5-fold", [EXACT]),
    "text-ridge-loo": ("ridge-loo", [replace(EXACT, settings=("auto",))]),
    "text-lasso-cv": ("text-lasso-cv", [GLMNET]),
    "ridge-targets": ("ridge-targets", [replace(EXACT, order="C")]),
    "ridge-targets-kfold": ("ridge-targets", [Peer("himalaya", "himalaya", "himalaya", order="C")]),
    "nnls-targets": ("nnls", [Peer("SciPy nnls", "nnls", "scipy")]),
    "genotypes": ("lasso-path", [replace(ADELIE, settings=powers(7, 16))]),
    "genes-enet-cv": ("enet-cv", [GLMNET]),
    "genes-huber-path": ("huber-path", [Peer("skglm", "skglm", "skglm", powers(3, 10))]),
    "genes-median-path": ("median-path", [EXACT]),
    "demand-quantile-path": ("quantile-path", [replace(FN, label="quantreg lasso", function="lasso",
                                                       settings=powers(4, 8))]),
    "flights-quantile": ("quantiles", [SFN]),
    "mm": ("mm", [Peer("robustbase lmrob", "lmrob", "robustbase", (1e-7,), in_r=True,
                       same_objective=False)]),
    "group-path": ("group-path", [replace(ADELIE, settings=powers(9, 16))]),
    "multitask": ("multitask", [SKLEARN]),
    "mcp-path": ("mcp-path", [Peer("skglm", "skglm", "skglm", powers(2, 8))]),
    **dict.fromkeys(["fe-small", "fe-flights", "fe-random", "fe-ring", "fe-mobility"],
                    (None, [FEREG, PYFIXEST])),
    "fe-quantile": ("quantiles", [SFN]),
    "table-lasso": (None, [Peer("glum", "glum", "glum", powers(2, 8), script="table_peers.py")]),
    "by-group": (None, [Peer("polars-ds", "polars_ds", "polars-ds", script="table_peers.py")]),
    **dict.fromkeys(["mixed-crossed", "mixed-slopes"],
                    ("mixed", [Peer("lme4", "lmer", "lme4", in_r=True, script="mixed_peers")])),
    "smooth": ("mixed", [Peer("mgcv bam", "bam", "mgcv", in_r=True, script="mixed_peers")]),
}  # fmt: skip


def write(job, folder):
    X, stored = job.X, sparse.issparse(job.X)
    if stored:
        X = X.tocsc()
        X.indices.astype(np.int32).tofile(folder / "rows.bin")
        X.indptr.astype(np.int32).tofile(folder / "starts.bin")
    (X.data if stored else np.ascontiguousarray(X.T)).tofile(folder / "X.bin")
    np.array([*X.shape, stored, X.dtype.itemsize], dtype=float).tofile(folder / "shape.bin")
    job.y.astype(float).tofile(folder / "y.bin")
    job.alphas.tofile(folder / "alphas.bin")


class Process:
    """A peer with the data loaded. Its threads end with it, and a slow fit can be stopped."""

    def __init__(self, peer, job, folder, limit):
        self.folder, self.limit = folder, limit
        self.log = folder / "peer.log"
        with self.log.open("w") as log:
            self.child = subprocess.Popen(
                peer.command(job, folder), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=log, text=True, bufsize=1, start_new_session=True,
            )  # fmt: skip

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    def answer(self):
        if not select.select([self.child.stdout], [], [], self.limit)[0]:
            raise Unavailable(f"a fit took over {self.limit:g} s")
        if not (line := self.child.stdout.readline()):
            raise Unavailable(" ".join(self.log.read_text().splitlines()[-2:]))
        return line.strip()

    def run(self, setting):
        print(setting, file=self.child.stdin)
        return float(self.answer())

    def result(self):
        return np.fromfile(self.folder / "result.bin")
