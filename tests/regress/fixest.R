# Writes fixest.json. From the repository's root:
#   python tests/regress/fixest_cases.py /tmp/cases && Rscript tests/regress/fixest.R /tmp/cases
library(fixest)
folder <- commandArgs(trailingOnly = TRUE)[1]
cases <- jsonlite::read_json(file.path(folder, "cases.json"))
column <- function(name) as.formula(paste("~", name))

values <- lapply(cases, function(case) {
  frame <- read.csv(file.path(folder, paste0(case$data, ".csv")), na.strings = "")
  vcov <- if (!is.null(case$cluster)) column(case$cluster) else
    switch(case$cov, classical = "iid", HC1 = "hetero")
  # By default fixest counts parameters as if two factors were connected.
  exact <- is.null(case$cluster) && lengths(strsplit(sub(".*\\|", "", case$formula), "\\+")) == 2
  weights <- if (is.null(case$weights)) rep(1, nrow(frame)) else frame[[case$weights]]
  fit <- feols(as.formula(case$formula), frame, weights = weights, vcov = vcov,
               ssc = ssc(K.exact = exact), fixef.rm = "singletons", fixef.tol = 1e-11,
               fixef.iter = 100000, notes = FALSE)
  list(coef = as.list(coef(fit)), stderr = as.list(se(fit)), pvalues = as.list(pvalue(fit)),
       n_rows = nobs(fit), r2 = unname(r2(fit, "r2")), within_r2 = unname(r2(fit, "wr2")))
})
values$version <- format(packageVersion("fixest"))
jsonlite::write_json(values, "tests/regress/fixest.json", digits = 12, auto_unbox = TRUE)
