# Serves lme4 or mgcv on a frame; peers.py describes the exchange. The job is the formula.
arguments <- commandArgs(trailingOnly = TRUE)
name <- arguments[1]; package <- arguments[2]; folder <- arguments[4]
suppressMessages(library(package, character.only = TRUE))
frame <- as.data.frame(lapply(setNames(nm = readLines(file.path(folder, "names.txt"))), function(own) {
  file <- file.path(folder, paste0(own, ".bin"))
  readBin(file, "double", file.size(file) / 8)
}))
formula <- as.formula(gsub("k=", "bs='ps', k=", readLines(file.path(folder, "formula.txt"))))

peers <- list(
  lmer = function() logLik(lmer(formula, frame, control = lmerControl(calc.derivs = FALSE))),
  bam = function() fitted(bam(formula, data = frame, discrete = TRUE, nthreads = 2))
)

cat(format(packageVersion(package)), "\n")
input <- file("stdin", "r")
while (length(readLines(input, 1))) {
  start <- Sys.time()
  result <- suppressWarnings(peers[[name]]())
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  writeBin(as.numeric(result), file.path(folder, "result.bin"))
  cat(seconds, "\n")
}
