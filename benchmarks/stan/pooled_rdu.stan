data {
  int N;
  vector[N] high, p, low, ce;
  vector[4] prior_mu, prior_sigma;
}
transformed data {
  vector[N] log_odds = logit(p);
  vector[N] range = high - low;
}
parameters {
  real<lower=0> rho, gamma, delta, sigma;
}
model {
  vector[N] weight = inv_logit(log(delta) + gamma * log_odds);
  [rho, gamma, delta, sigma] ~ normal(prior_mu, prior_sigma);
  ce ~ normal(pow(weight .* pow(high, rho) + (1 - weight) .* pow(low, rho), inv(rho)), sigma * range);
}
generated quantities {
  vector[4] reported = [rho, gamma, delta, sigma]';
}
