# Writes paper_sandwich.json. From the repository's root:
#   python tests/regress/paper_cases.py /tmp/cases && Rscript tests/regress/paper_sandwich.R /tmp/cases
library(clubSandwich)
folder <- commandArgs(trailingOnly = TRUE)[1]
cases <- jsonlite::read_json(file.path(folder, "sandwich.json"))

values <- lapply(cases, function(case) {
  frame <- read.csv(file.path(folder, paste0(case$data, ".csv")), na.strings = "")
  parts <- strsplit(case$formula, "|", fixed = TRUE)[[1]]
  terms <- all.vars(as.formula(parts[1]))
  factors <- if (length(parts) > 1) sprintf("factor(%s)", all.vars(reformulate(parts[2])))
  root <- if (is.null(case$weights)) 1 else sqrt(frame[[case$weights]])
  X <- root * model.matrix(reformulate(c(terms[-1], factors)), frame)
  y <- root * frame[[terms[1]]]
  cluster <- frame[[case$cluster]]
  fit <- lm(y ~ 0 + X)
  slopes <- 1 + seq_along(terms[-1])
  named <- function(x) setNames(as.list(x), terms[-1])
  if (case$cov == "CR3") {
    moves <- sapply(unique(cluster), function(g) {
      (lm.fit(X[cluster != g, ], y[cluster != g])$coefficients - coef(fit))[slopes]
    })
    return(list(stderr = named(sqrt(rowSums(rbind(moves)^2)))))
  }
  V <- vcovCR(fit, cluster, type = "CR2")
  each <- coef_test(fit, V, coefs = slopes)
  joint <- Wald_test(fit, constrain_zero(slopes), V, test = "HTZ")
  list(stderr = named(each$SE), df = named(each$df_Satt), pvalues = named(each$p_Satt),
       joint = c(joint$Fstat, joint$p_val, joint$df_denom))
})
values$version <- format(packageVersion("clubSandwich"))
jsonlite::write_json(values, "tests/regress/paper_sandwich.json", digits = 12, auto_unbox = TRUE)
