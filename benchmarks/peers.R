# Serves one R peer; peers.py describes the exchange.
arguments <- commandArgs(trailingOnly = TRUE)
name <- arguments[1]; package <- arguments[2]; job <- arguments[3]; folder <- arguments[4]
suppressMessages(library(package, character.only = TRUE))

numbers <- function(file, kind = "double") {
  file <- file.path(folder, file)
  readBin(file, kind, file.size(file) / if (kind == "double") 8 else 4)
}
shape <- numbers("shape.bin")
X <- if (shape[3]) {
  Matrix::sparseMatrix(i = numbers("rows.bin", "integer"), p = numbers("starts.bin", "integer"),
                       x = numbers("X.bin"), dims = shape[1:2], index1 = FALSE)
} else matrix(numbers("X.bin"), shape[1], shape[2])
y <- numbers("y.bin"); alphas <- numbers("alphas.bin")
with_ones <- cbind(1, X)
if (name == "sfn") {
  stored <- as(with_ones, "RsparseMatrix")
  by_rows <- new("matrix.csr", ra = stored@x, ja = stored@j + 1L, ia = stored@p + 1L, dimension = dim(stored))
}

# Each returns a column for each alpha or quantile, the intercept first; or a curve.
peers <- list(
  rlm = function(tol) rlm(with_ones, y, k = 1.345, acc = tol, maxit = 1000)$coefficients,
  conquer = function(tol) conquer(X, y, 0.5, tol = tol)$coeff,
  fn = function(tol) sapply(alphas, function(q) rq.fit.fnb(with_ones, y, q, eps = tol)$coefficients),
  pfn = function(tol) sapply(alphas, function(q) rq.fit.pfn(with_ones, y, q, eps = tol)$coefficients),
  pfnb = function(tol) rq.fit.pfnb(with_ones, y, alphas, eps = tol)$coefficients,
  sfn = function(tol) rq.fit.sfn(by_rows, y, alphas, control = list(small = tol))$coefficients,
  # Its penalty is half of lambda times the L1 norm, on the sum of the losses.
  lasso = function(tol) sapply(2 * length(y) * alphas, function(lambda) {
    rq.fit.lasso(with_ones, y, 0.9, c(0, rep(lambda, ncol(X))), eps = tol)$coefficients
  }),
  lmrob = function(tol) lmrob.fit(with_ones, y, lmrob.control(rel.tol = tol, cov = "none"))$coefficients,
  glmnet = function(tol) switch(job,
    "lasso-cv" = curve(10, tol),
    "text-lasso-cv" = curve(5, tol)[1:70],
    "enet-cv" = sapply(c(0.1, 0.5, 0.7, 0.9, 0.95, 0.99, 1), function(ratio) curve(10, tol, ratio)),
    coef(glmnet(X, y, lambda = alphas, thresh = tol, standardize = FALSE, maxit = 1e8))
  )
)

# The mean of the folds' mean squared errors, for consecutive folds, with the fit on all rows too.
# glmnet divides its ridge term by the deviation of y, which the mix and lambda here undo.
curve <- function(count, tol, ratio = 1) {
  fit <- function(rows) {
    l2 <- (1 - ratio) * sqrt(mean((y[rows] - mean(y[rows]))^2))
    glmnet(X[rows, ], y[rows], alpha = ratio / (ratio + l2), lambda = alphas / ratio * (ratio + l2),
           thresh = tol, standardize = FALSE, maxit = 1e8)
  }
  fit(seq_along(y))
  fold <- sort(rep_len(seq_len(count), length(y)))
  rowMeans(sapply(seq_len(count), function(k) {
    colMeans((predict(fit(fold != k), X[fold == k, ]) - y[fold == k])^2)
  }))
}

cat(format(packageVersion(package)), "\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  start <- Sys.time()
  result <- suppressWarnings(peers[[name]](as.numeric(line)))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.vector(as.matrix(result)), file.path(folder, "result.bin"))
  cat(seconds, "\n")
}
