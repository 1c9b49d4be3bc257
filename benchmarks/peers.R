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
with_ones <- if (!shape[3]) cbind(1, X)

# Each returns a column for each alpha or quantile, the intercept first; or a curve.
peers <- list(
  rlm = function(tol) rlm(with_ones, y, k = 1.345, acc = tol, maxit = 1000)$coefficients,
  conquer = function(tol) conquer(X, y, 0.5, tol = tol)$coeff,
  fn = function(tol) sapply(alphas, function(q) rq.fit.fnb(with_ones, y, q, eps = tol)$coefficients),
  pfn = function(tol) sapply(alphas, function(q) rq.fit.pfn(with_ones, y, q, eps = tol)$coefficients),
  pfnb = function(tol) rq.fit.pfnb(with_ones, y, alphas, eps = tol)$coefficients,
  glmnet = function(tol) {
    if (job != "lasso-cv") {
      return(coef(glmnet(X, y, lambda = alphas, thresh = tol, standardize = FALSE, maxit = 1e8)))
    }
    cv.glmnet(X, y, lambda = alphas, thresh = tol, standardize = FALSE, maxit = 1e8,
              foldid = rep(1:10, each = length(y) / 10))$cvm
  }
)

cat(format(packageVersion(package)), "\n")
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  start <- Sys.time()
  result <- suppressWarnings(peers[[name]](as.numeric(line)))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.vector(as.matrix(result)), file.path(folder, "result.bin"))
  cat(seconds, "\n")
}
