# Writes paper_fixest.json. From the repository's root:
#   python tests/regress/paper_cases.py /tmp/cases && Rscript tests/regress/paper_fixest.R /tmp/cases
library(fixest)
folder <- commandArgs(trailingOnly = TRUE)[1]
cases <- jsonlite::read_json(file.path(folder, "fixest.json"), simplifyVector = TRUE)

values <- lapply(cases, function(case) {
  frame <- read.csv(file.path(folder, paste0(case$data, ".csv")), na.strings = "")
  vcov <- if (!is.null(case$cluster)) reformulate(case$cluster) else switch(case$cov,
    classical = "iid", HC1 = "hetero",
    HAC = vcov_NW(unit = case$unit, time = case$time, lag = case$lags),
    DK = vcov_DK(time = case$time, lag = case$lags))
  weights <- if (is.null(case[["weights"]])) rep(1, nrow(frame)) else frame[[case$weights]]
  fit <- feols(as.formula(case$formula), frame, weights = weights, vcov = vcov,
               fixef.rm = "singletons", fixef.tol = 1e-11, notes = FALSE)
  named <- function(x) setNames(as.list(x), sub("^fit_", "", sub("\\(Intercept\\)", "intercept", names(x))))
  found <- list(coef = named(coef(fit)), stderr = named(se(fit)), pvalues = named(pvalue(fit)))
  if (isTRUE(fit$is_iv) || isTRUE(fit[["iv"]])) {
    found$first_stage_f <- lapply(fit$iv_first_stage, function(stage) {
      wald(summary(stage, vcov = vcov), paste0("^", fit$iv_inst_names, collapse = "|"), print = FALSE)$stat
    })
  }
  found
})
values$version <- format(packageVersion("fixest"))
jsonlite::write_json(values, "tests/regress/paper_fixest.json", digits = 12, auto_unbox = TRUE)
