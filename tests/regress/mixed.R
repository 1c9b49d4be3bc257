# Writes mixed.json. From the repository's root:
#   python tests/regress/mixed_cases.py /tmp/cases && Rscript tests/regress/mixed.R /tmp/cases
library(lmerTest)
library(mgcv)
folder <- commandArgs(trailingOnly = TRUE)[1]
cases <- jsonlite::read_json(file.path(folder, "cases.json"))

frame_of <- function(case) {
  frame <- read.csv(file.path(folder, paste0(case$data, ".csv")), stringsAsFactors = TRUE)
  for (name in intersect(c("school", "room"), names(frame))) frame[[name]] <- factor(frame[[name]])
  frame$precision <- if (is.null(case$weights)) 1 else frame[[case$weights]]
  frame
}
# Forty rows, evenly spread.
some <- function(frame) round(seq(1, nrow(frame), length.out = 40))

random <- lapply(cases$random, function(case) {
  frame <- frame_of(case)
  control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-9))
  fit <- lmer(as.formula(case$r), frame, weights = precision, REML = case$method == "REML",
              control = control)
  table <- unname(coef(summary(fit)))
  terms <- anova(fit, type = 2)
  variances <- as.data.frame(VarCorr(fit))
  list(log_likelihood = as.numeric(logLik(fit)), scale = sigma(fit), coef = I(table[, 1]),
       stderr = I(table[, 2]), df = I(table[, 3]), f = I(as.numeric(terms$`F value`)),
       f_pvalues = I(as.numeric(terms$`Pr(>F)`)), rows = some(frame) - 1,
       covariances = I(sort(variances$vcov[variances$grp != "Residual"])),
       fitted = unname(fitted(fit)[some(frame)]))
})

smooths <- lapply(cases$smooths, function(case) {
  frame <- frame_of(case)
  knots <- if (grepl("'cp'", case$r)) list(hour = c(0, 24))
  fit <- gam(as.formula(case$r), data = frame, weights = precision, method = case$method,
             knots = knots)
  found <- predict(fit, frame[some(frame), ], se.fit = TRUE)
  table <- summary(fit)
  is_curve <- !sapply(fit$smooth, inherits, "random.effect")
  list(coef = I(unname(table$p.coeff)), stderr = I(unname(table$p.table[, 2])),
       edf = sum(table$edf[is_curve]), scale = sqrt(fit$reml.scale), rows = some(frame) - 1,
       fitted = as.vector(found$fit), errors = as.vector(found$se.fit) / sqrt(fit$sig2))
})

versions <- sapply(c("lme4", "lmerTest", "mgcv"), function(name) format(packageVersion(name)))
jsonlite::write_json(c(random, smooths, as.list(versions)), "tests/regress/mixed.json", digits = 12,
                     auto_unbox = TRUE)
